// One exam, at its own address: its report once it is over, and until then its progress.
import { token } from "./api.js";
import { button, controls, element, link, notice, paragraph } from "./dom.js";
import { showLive } from "./live.js";
import { download, showReport } from "./report.js";
import { capital, counted, examAddress, EYES, method, patientAddress, when } from "./words.js";

export async function examView(view) {
  const { root, server, keys } = view;
  const exam = await server.get(`exams/${encodeURIComponent(keys.id)}/details`), path = `exams/${exam.id}`;
  const otherEye = exam.eye === "OD" ? EYES.OS : EYES.OD;
  const actions = controls(
    keys.other && link(examAddress(keys.other, exam.id), `The ${otherEye} of this visit`),
    token.get() && link(patientAddress(exam.patient), exam.patient ? "All of this patient's exams" : "All exams with no patient's id"),
  );
  const history = exam.history_used ? ` It follows ${counted(exam.history_used, "earlier exam")}.` : "";
  const leftOut = `Its history leaves out ${counted(exam.history_left_out, "exam")}, as unreliable, cut short or damaged.`;
  root.append(
    element("h1", {}, capital([exam.patient && `patient ${exam.patient}`, EYES[exam.eye]].filter(Boolean).join(", ") || "exam")),
    paragraph(when(exam.started), exam.strategy && `: ${method(exam)}`, ".", history),
    exam.history_left_out ? notice(leftOut) : "",
    actions,
  );
  actions.prepend(download(server, "Download the answers", `${path}/exam.jsonl`), eraser(view, exam));
  if (exam.damaged) return root.append(notice("This exam is damaged, and can't be shown."));
  actions.prepend(download(server, "Download the PDF", `${path}/printout.pdf?partial=true`));
  if (!exam.finished) return showLive(view, exam);
  // The other exam may have been erased.
  const other = keys.other && await server.get(`exams/${encodeURIComponent(keys.other)}/details`).catch(() => null);
  if (other && !other.finished) {
    actions.before(element("p", { id: "next" }, "This eye is done. ", link(examAddress(other.id, exam.id), `Now the ${otherEye}`)));
  }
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
