// The form that starts a visit: an exam for each eye, on this screen or for a headset.
import { query, token } from "./api.js";
import { element, link, notice, options, reporting, template } from "./dom.js";
import { beginOnArrival } from "./live.js";
import { FIXATION_CHECKS, USUAL_PACE } from "./protocol.js";
import { DB_RANGE, PACE } from "./stage.js";
import { capital, examAddress, EYES, when } from "./words.js";

const YEAR_MS = 365.25 * 24 * 3600 * 1000, AGE_SLACK = 1.5;

/** A visitor can't list exams, so the tab remembers the addresses of its own. */
const remembered = () => JSON.parse(sessionStorage.getItem("exams") ?? "[]");
const remember = (exams) => sessionStorage.setItem("exams", JSON.stringify([...exams, ...remembered()]));

/** A patient's exams, with the latest first. */
const examsOf = async (server, patient) => (await server.get(`exams${query({ patient })}`)).filter((exam) => !exam.damaged);
const ageToday = (exam) => +(exam.age + (Date.now() - new Date(exam.started)) / YEAR_MS).toFixed(1);

/** The age sets the deviations, and one that doesn't fit is the only sign of a mistyped id. */
function ageIsAccepted(age, exams) {
  const last = exams.find((exam) => exam.age !== null);
  return !last || Math.abs(age - ageToday(last)) <= AGE_SLACK || confirm(
    `By the exam of ${when(last.started)}, patient ${last.patient} is ${ageToday(last)} now, and not ${age}. Go on with this id and age?`);
}

/** A follow-up is given as the last exam was, so that the two can be compared. */
function fillInAsBefore(form, exams) {
  const fields = form.elements, [last] = exams, place = last.demonstration ? "screen" : "headset";
  if (last.age !== null) fields.age.value = ageToday(last);
  fields.eye.value = [...new Set(exams.map((exam) => exam.eye))].sort().join(" ");
  fields.minutes.value = last.minutes ?? "";
  if (place === "headset") {
    [fields.brightest.value, fields.dimmest.value] = last.db_range;
    fields.pace.value = last.pace;
  }
  for (const [name, value] of Object.entries({ strategy: last.strategy, grid: last.grid, size: last.size, place })) {
    if ([...fields[name].options].some((option) => option.value === value)) fields[name].value = value;
    else if (value) form.before(notice(`The last exam's ${name}, ${value}, isn't offered here, so the two may not be comparable.`));
  }
}

export async function visitView({ root, server, keys }) {
  const [{ strategies, grids, exams_need_token }, exams, patients] = await Promise.all([
    server.get("choices"),
    keys.patient && token.get() ? examsOf(server, keys.patient) : [],
    token.get() ? server.get("patients?limit=1") : [],
  ]);
  root.append(template("visit"));
  const form = root.querySelector("form"), fields = form.elements, begin = form.querySelector("button");
  fields.strategy.append(...options(Object.keys(strategies), "standard"));
  fields.grid.append(...options(Object.keys(grids), "24-2"));
  fields.patient.value = keys.patient ?? "";
  fields.pace.value = USUAL_PACE;
  if (exams.length) fillInAsBefore(form, exams);
  fields.lock.checked = patients.length > 0 && !exams_need_token;
  form.querySelector("#locking").hidden = !fields.lock.checked;
  if (!token.get() && remembered().length) {
    const items = remembered().map(({ address, eye, at }) => link(address, `${capital(EYES[eye])}, ${at}`));
    root.append(element("h2", {}, "Exams started in this tab"), element("ul", {}, ...items.map((item) => element("li", {}, item))));
  }

  form.oninput = () => {
    fields.minutes.disabled = !strategies[fields.strategy.value];
    form.querySelector("#uncalibrated").hidden = fields.place.value !== "screen";
    fields.headset.hidden = fields.headset.disabled = fields.place.value === "screen";
    form.querySelector("#unlinked").hidden = !fields.patient.value || Boolean(token.get());
  };
  form.oninput();

  form.onsubmit = reporting(async (event) => {
    event.preventDefault();
    const { patient, age, eye, strategy, grid, size, minutes, place, brightest, dimmest, pace } = Object.fromEntries(new FormData(form));
    const setup = {
      age: +age, strategy, grid, size,
      minutes: minutes ? +minutes : null,
      fixation_checks: grids[grid] ? FIXATION_CHECKS : 0,
      ...(place === "screen" ? { db_range: DB_RANGE, pace: PACE, demonstration: true } : { db_range: [+brightest, +dimmest], pace: +pace }),
    };
    const eyes = eye.split(" "), ids = [];
    begin.disabled = true;
    try {
      const earlier = patient.trim() && token.get() ? await examsOf(server, patient) : [];
      if (!ageIsAccepted(+age, earlier)) return;
      setup.patient = (earlier[0]?.patient ?? patient).trim(); // as it is spelt already
      for (const eye of eyes) ids.push((await server.start({ ...setup, eye })).id);
    } catch (error) {
      if (error.status) await Promise.all(ids.map((id) => server.erase(`exams/${id}`))); // half a visit is no use
      throw error;
    } finally {
      begin.disabled = false;
    }
    const addresses = ids.map((id, place) => examAddress(id, ids[1 - place]));
    if (place === "screen" && fields.lock.checked) token.forget();
    else if (!token.get()) remember(eyes.map((eye, place) => ({ address: addresses[place], eye, at: new Date().toLocaleTimeString(undefined, { timeZoneName: "short" }) })));
    if (place === "screen") beginOnArrival(ids[0]);
    location.hash = addresses[0];
  });
}
