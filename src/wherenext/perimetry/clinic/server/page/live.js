// An unfinished exam as it goes, whoever is giving it.
import { sleep } from "./api.js";
import { button, element, paragraph, update } from "./dom.js";
import { drawField, shape, SURE_DB } from "./field.js";
import { canShow } from "./stage.js";
import { take } from "./take.js";
import { capital, clock, isRunning, standing } from "./words.js";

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

export async function showLive({ root, server, signal, again }, exam) {
  const atOnce = toBegin === exam.id;
  toBegin = undefined;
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
  const headset = paragraph("The headset's program finds this exam among those in progress, or can be given its id: ", element("code", {}, exam.id));
  const caption = element("figcaption", {}, "The field so far, in dB. A square is blurred while it is in doubt.");
  const figure = element("figure", { id: "live" }, picture, caption);
  const live = element("section", {}, state, here ? paragraph(goOn) : headset, figures, status, figure);
  root.append(live);
  if (atOnce) goOn.click();

  while (!exam.finished) {
    if (exam.answered === leftAt) exam.idle = null;
    const { threshold, low, high } = field;
    update(state, `${standing(exam)}.${exam.answered && !isRunning(exam) ? " The answers are kept." : ""}`);
    update(goOn, `${exam.answered ? "Continue" : "Begin"} on this screen`);
    goOn.hidden = isRunning(exam);
    figures.hidden = figure.hidden = !exam.answered; // until then the field is only a guess
    const budget = exam.minutes ? ` of ${clock(60 * exam.minutes)}` : "";
    const fixation = field.fixation_checks ? ` Fixation losses: ${field.fixation_losses} of ${field.fixation_checks}.` : "";
    const spread = high.map((db, point) => db === null ? null : (db - low[point]) / 2);
    const known = `${spread.filter((db) => db !== null && db <= SURE_DB).length} points are known to ±${SURE_DB} dB`;
    update(figures, `Time: ${clock(field.seconds)}${budget}. ${known}.${fixation}`);
    update(status, isRunning(exam) || field.status !== "ok" ? ADVICE[field.status] ?? capital(field.status) : "");
    status.className = field.status === "ok" ? "" : "notice";
    const points = field.points.map(([x, y]) => [exam.eye === "OS" ? -x : x, y]);
    drawField(picture, points, { threshold, spread });

    do await sleep(POLL_MS, signal); while (taking || document.hidden); // nothing may delay a flash
    if (!live.isConnected) return;
    exam = await server.get(`${path}/details`).catch((error) => {
      if (error.status !== 404) throw error;
    });
    if (!live.isConnected) return; // it was erased from this page, which says how that went
    if (!exam) return root.replaceChildren(element("h1", {}, "The exam is erased"));
    if (exam.answered !== field.presentations) field = await fieldSoFar();
  }
  again();
}
