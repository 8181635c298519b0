// One exam, at its own address: its report once it is over, and until then its progress.
import { sleep, token } from "./api.js";
import { button, controls, element, link, notice, paragraph, update } from "./dom.js";
import { drawField, shape, SURE_DB } from "./field.js";
import { download, showReport } from "./report.js";
import { canShow } from "./stage.js";
import { take } from "./take.js";
import { capital, clock, counted, examAddress, EYES, isRunning, method, patientAddress, standing, when } from "./words.js";

const POLL_MS = 1000;
const ADVICE = {
  "ok": "No trouble is seen.",
  "no answers": "No answers: check that the patient is awake, and that the button works.",
  "pressing at random": "Pressing at random: remind the patient to press only for a flash.",
  "poor fixation": "Poor fixation: remind the patient to keep looking at the centre.",
};
let toBegin;

/** The form's press is what lets the stage go full screen, so a new exam begins with no second press. */
export const beginOnArrival = (id) => { toBegin = id; };

export async function examView(view) {
  const { root, server, keys } = view, atOnce = toBegin === keys.id;
  toBegin = undefined;
  const exam = await server.get(`exams/${encodeURIComponent(keys.id)}/details`), path = `exams/${exam.id}`;
  const otherEye = exam.eye === "OD" ? EYES.OS : EYES.OD;
  const actions = controls(
    keys.other && link(examAddress(keys.other, exam.id), `The ${otherEye} of this visit`),
    token.get() && link(patientAddress(exam.patient), exam.patient ? "All of this patient's exams" : "All exams of no patient"),
  );
  const history = exam.earlier ? ` It follows ${counted(exam.earlier, "earlier exam")}.` : "";
  root.append(
    element("h1", {}, capital([exam.patient && `patient ${exam.patient}`, EYES[exam.eye]].filter(Boolean).join(", ") || "exam")),
    paragraph(when(exam.started), exam.strategy && `: ${method(exam)}`, ".", history),
    actions,
  );
  actions.prepend(download(server, "Download the answers", `${path}/exam.jsonl`), eraser(view, exam));
  if (exam.damaged) return root.append(notice("This exam is damaged, and can't be shown."));
  actions.prepend(download(server, "Download the PDF", `${path}/printout.pdf?partial=true`));
  if (!exam.finished) return follow(view, exam, atOnce);
  await showReport(root, server, `${path}/printout`);
}

const eraser = ({ root, server }, exam) => button("Erase", async () => {
  const whose = [exam.patient, EYES[exam.eye], when(exam.started)].filter(Boolean).join(", ");
  if (!confirm(`Erase this exam (${whose}) for good?`)) return;
  const unfinished = await server.erase(`exams/${exam.id}`);
  root.replaceChildren(
    element("h1", {}, unfinished ? "The exam is being erased" : "The exam is erased"),
    unfinished ? notice(unfinished) : "",
    paragraph(token.get() ? link(patientAddress(exam.patient), "Back to the list") : link("#/", "Back to the start")),
  );
});

/** Show an unfinished exam as it goes, whoever is giving it. */
async function follow({ root, server, signal, again }, exam, atOnce) {
  const path = `exams/${exam.id}`, here = exam.demonstration && canShow(exam.db_range);
  const [state, figures] = [element("p", { id: "standing" }), element("p", { id: "figures" })];
  const status = element("p", { id: "status", role: "status" });
  const picture = shape("svg", { role: "img", "aria-label": "The field so far" });
  const fieldSoFar = () => server.get(`${path}/result?partial=true`);
  // If this tab was giving the exam, it has stopped, however recent its last answer is.
  const leftAt = sessionStorage.getItem("taken") === exam.id && exam.answered;
  let field = await fieldSoFar(), taking;

  const goOn = button("", async () => {
    sessionStorage.setItem("taken", exam.id);
    taking = take(exam, field.points, signal);
    await taking.finally(() => { taking = undefined; });
    again();
  });
  goOn.id = "take";
  const headset = paragraph("The headset's program gives this exam by its id: ", element("code", {}, exam.id));
  const caption = element("figcaption", {}, "The field so far, in dB. A square is blurred while it is in doubt.");
  const live = element("section", {}, state, here ? paragraph(goOn) : headset, figures, status, element("figure", { id: "live" }, picture, caption));
  root.append(live);
  if (atOnce) goOn.click();

  while (!exam.finished) {
    if (exam.answered === leftAt) exam.idle = null;
    const { threshold, low, high } = field;
    update(state, `${standing(exam)}.${exam.answered && !isRunning(exam) ? " The answers are kept." : ""}`);
    update(goOn, `${exam.answered ? "Continue" : "Begin"} on this screen`);
    goOn.hidden = isRunning(exam);
    const budget = exam.minutes ? ` of ${clock(60 * exam.minutes)}` : "";
    const fixation = field.fixation_checks ? ` Fixation losses: ${field.fixation_losses} of ${field.fixation_checks}.` : "";
    const spread = high.map((db, point) => db === null ? null : (db - low[point]) / 2);
    const known = `${spread.filter((db) => db !== null && db <= SURE_DB).length} points are known to ±${SURE_DB} dB`;
    update(figures, `Time: ${clock(field.seconds)}${budget}. ${known}.${fixation}`);
    update(status, exam.answered ? ADVICE[field.status] ?? capital(field.status) : "");
    status.className = field.status === "ok" ? "" : "notice";
    const points = field.points.map(([x, y]) => [exam.eye === "OS" ? -x : x, y]);
    drawField(picture, points, { threshold, spread });

    do await sleep(POLL_MS, signal); while (taking || document.hidden); // nothing may delay a flash
    if (!live.isConnected) return;
    exam = await server.get(`${path}/details`);
    if (exam.answered !== field.presentations) field = await fieldSoFar();
  }
  again();
}
