// The operator's lists: the exams in progress, the patients, and one patient's exams and progression.
import { query, sleep } from "./api.js";
import { button, controls, element, link, notice, paragraph, reporting, table } from "./dom.js";
import { download, showReport } from "./report.js";
import { counted, examAddress, EYES, method, patientAddress, standing, when } from "./words.js";

const PAGE = 100, MOST = 1000, POLL_MS = 2000;

const examLink = (exam) => link(examAddress(exam.id), when(exam.started));

/** Rewrite a table's cells only where they changed, so that the keyboard keeps its place. */
function refresh(holder, fresh) {
  const [before, after] = [holder, fresh].map((part) => [...part.querySelectorAll("td")]);
  if (!after.length || before.length !== after.length) return holder.replaceChildren(fresh);
  after.forEach((cell, place) => cell.isEqualNode(before[place]) || before[place].replaceWith(cell));
}

async function followOpenExams(holder, server, signal) {
  for (;;) {
    const exams = await server.get(`exams${query({ open: true, limit: MOST })}`);
    const rows = exams.map((exam) => [
      examLink(exam),
      exam.patient,
      EYES[exam.eye],
      standing(exam),
      exam.answered && exam.status ? element(exam.status === "ok" ? "span" : "mark", {}, exam.status) : "",
    ]);
    refresh(holder, rows.length ? table(["Started", "Patient", "Eye", "Progress", "Status"], rows) : paragraph("None."));
    do await sleep(POLL_MS, signal); while (document.hidden);
  }
}

export async function patientsView({ root, server, signal }) {
  const [open, list] = [element("div", { id: "open" }), element("div", { id: "patients" })];
  const search = element("input", { type: "search", autocomplete: "off" });
  root.append(
    element("h1", {}, "Patients"),
    element("h2", {}, "Exams in progress"),
    open,
    element("h2", {}, "Everyone, with the latest first"),
    controls(element("label", {}, "Find ", search), link("#/visit", "Start a visit"), link(patientAddress(""), "Exams with no patient's id")),
    list,
  );

  async function fill(shown = []) {
    const text = search.value, more = await server.get(`patients${query({ search: text, limit: PAGE, skip: shown.length })}`);
    if (text !== search.value) return;
    const patients = [...shown, ...more];
    const rows = patients.map(({ patient, exams, last }) => [link(patientAddress(patient), patient), exams, when(last)]);
    list.replaceChildren(
      rows.length ? table(["Patient", "Exams", "Latest"], rows) : paragraph(text ? "No patient's id has that in it." : "None yet."),
      more.length === PAGE ? button("Show more", () => fill(patients)) : "",
    );
  }

  search.oninput = reporting(() => fill());
  await Promise.all([fill(), followOpenExams(open, server, signal)]);
}

/** `exams` has the latest first, so a follow-up goes before the exams that it needs. */
const patientEraser = (root, server, patient, exams) => button("Erase this patient", async () => {
  if (!confirm(`Erase patient ${patient} and their ${counted(exams.length, "exam")} for good?`)) return;
  let unfinished;
  for (const exam of exams) unfinished = await server.erase(`exams/${exam.id}`) || unfinished;
  root.replaceChildren(element("h1", {}, `The patient is ${unfinished ? "being " : ""}erased`), unfinished ? notice(unfinished) : "");
});

export async function patientView({ root, server, keys: { patient = "" } }) {
  const exams = [];
  for (let skip = 0; exams.length === skip; skip += MOST) {
    exams.push(...await server.get(`exams${query({ patient, limit: MOST, skip })}`));
  }
  root.append(element("h1", {}, patient ? `Patient ${patient}` : "Exams with no patient's id"));
  if (patient) {
    const series = Map.groupBy(exams.filter((exam) => exam.series), ({ eye, series }) => `${eye} ${series}`);
    const reports = [...series.values()].map(([{ eye, series }, ...earlier]) => element("li", {}, link(
      `#/progression${query({ patient, eye, series })}`,
      `Progression of the ${EYES[eye]}: ${series}, ${counted(earlier.length + 1, "exam")}`,
    )));
    const followUp = link(`#/visit${query({ patient })}`, "Start a follow-up visit");
    root.append(controls(followUp, exams[0] && patientEraser(root, server, patient, exams)), element("ul", {}, ...reports));
  }
  const rows = exams.map((exam) => [examLink(exam), EYES[exam.eye], method(exam), standing(exam)]);
  root.append(rows.length ? table(["Started", "Eye", "Exam", "Progress"], rows) : paragraph("There are no exams."));
}

export async function progressionView({ root, server, keys }) {
  const { patient, eye, series } = keys, which = query(keys);
  root.append(
    element("h1", {}, `Patient ${patient}, ${EYES[eye]}: progression`),
    series ? paragraph(`Series: ${series}.`) : "",
    controls(download(server, "Download the PDF", `progression/report.pdf${which}`), link(patientAddress(patient), "All of this patient's exams")),
  );
  await showReport(root, server, `progression/report${which}`);
}
