// How exams and their addresses are written.
import { query } from "./api.js";

const PAUSED_SECONDS = 20;
const WHEN = new Intl.DateTimeFormat(undefined, {
  year: "numeric", month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", timeZone: "UTC",
});

export const EYES = { OD: "right eye", OS: "left eye" };

export const capital = (text) => text[0].toUpperCase() + text.slice(1);
export const counted = (number, one, many = `${one}s`) => `${number} ${number === 1 ? one : many}`;
export const clock = (seconds) => `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;

/** In the zone that the exam was recorded in, as its printout and its files' names are. */
export function when(moment) {
  if (!moment) return "Unknown date";
  const [, local, offset] = moment.match(/^([^Z+]*?)Z?([+-]\d\d:\d\d)?$/);
  return `${WHEN.format(new Date(`${local}Z`))} UTC${offset ?? ""}`;
}

/** `other` is the exam of the visit's other eye. */
export const examAddress = (id, other) => `#/exam${query({ id, ...(other && { other }) })}`;
export const patientAddress = (patient) => `#/patient${query({ patient })}`;

export const method = (exam) => [
  exam.strategy,
  exam.grid,
  exam.size !== "III" && `size ${exam.size}`,
  exam.minutes && `${exam.minutes} min budget`,
  exam.demonstration && "demonstration",
].filter(Boolean).join(", ");

export const isRunning = ({ answered, idle }) => answered > 0 && idle !== null && idle < PAUSED_SECONDS;

export function standing(exam) {
  const { damaged, finished, complete, reliable, answered } = exam;
  const flashes = counted(answered, "flash", "flashes");
  if (damaged) return "Damaged";
  if (finished) return `${complete ? "Finished" : "Cut short"}${reliable === false ? ", low reliability" : ""}`;
  if (!answered) return "Waiting for the first answer";
  return isRunning(exam) ? `Running: ${flashes}` : `${exam.demonstration ? "Paused" : "Paused or cut off"} after ${flashes}`;
}
