// Plays back a simulated exam by each strategy, side by side.
import { json, reporting } from "./api.js";

const FRAME_MS = 70, SPACING = 6, WHITE_DB = 38;
const NAMES = { standard: "wherenext", zest: "ZEST" };
const CHART = { left: 50, right: 800, top: 24, bottom: 140 };
const [severity, another, play, step, count, errors] =
  ["severity", "another", "play", "step", "count", "errors"].map((id) => document.getElementById(id));

let simulation, timer, seed = 0;

function shape(tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return element;
}

function drawField(id, { threshold, spread, location, seen }, caption) {
  const shapes = simulation.points.flatMap(([x, y], index) => {
    const db = threshold[index], side = SPACING - 0.3;
    const square = shape("rect", { x: x - side / 2, y: -y - side / 2, width: side, height: side });
    if (db === null) {
      square.style.cssText = "fill: none; stroke: #c8c8c8; stroke-width: .15; stroke-dasharray: .5";
      return [square];
    }
    const doubt = Math.min(Math.max((spread?.[index] ?? 0) - 3.5, 0) / 7, 1);
    square.style.fill = `hsl(0 0% ${Math.min(db / WHITE_DB, 1) * 100}%)`;
    if (doubt) square.style.filter = `blur(${1.3 * doubt}px)`;
    const ink = { x, y: -y, fill: db < WHITE_DB / 2 ? "#fff" : "#000", opacity: 1 - 0.8 * doubt };
    return [square, shape("text", ink, Math.round(db))];
  });
  if (Number.isInteger(location)) {
    const [x, y] = simulation.points[location];
    shapes.push(shape("circle", { cx: x, cy: -y, r: 3, class: seen ? "seen" : "missed" }));
  }
  const picture = document.querySelector(`#${id} svg`);
  picture.setAttribute("viewBox", "-32 -26 58 52");
  picture.replaceChildren(...shapes);
  document.querySelector(`#${id} figcaption`).textContent = caption;
}

function drawErrors(flash) {
  const { left, right, top, bottom } = CHART;
  const worst = Math.max(...Object.values(simulation.frames).flat().map((frame) => frame.rmse));
  const x = (number) => left + (right - left) * number / step.max, y = (db) => bottom - (bottom - top) * db / worst;
  const shapes = [shape("text", { x: left, y: 13 }, "Error (dB, root mean square) against flashes")];
  for (let db = 0; db <= worst; db += worst > 10 ? 5 : 2) {
    shapes.push(shape("line", { x1: left, x2: right, y1: y(db), y2: y(db) }));
    shapes.push(shape("text", { x: left - 8, y: y(db) + 4, "text-anchor": "end" }, db));
  }
  for (let number = 0; number <= step.max; number += 50) {
    shapes.push(shape("text", { x: x(number), y: bottom + 20, "text-anchor": "middle" }, number));
  }
  for (const [name, frames] of Object.entries(simulation.frames)) {
    const points = frames.slice(0, flash + 1).map((frame, number) => [x(number), y(frame.rmse)]);
    const [endX, endY] = points.at(-1);
    shapes.push(shape("polyline", { class: name, points: points.join(" ") }));
    shapes.push(shape("text", { class: name, x: endX + 6, y: endY + (name === "zest" ? -5 : 12) }, NAMES[name]));
  }
  errors.replaceChildren(...shapes);
}

function draw() {
  const flash = step.valueAsNumber;
  count.value = flash;
  for (const [name, frames] of Object.entries(simulation.frames)) {
    const last = frames.length - 1, frame = frames[Math.min(flash, last)], over = flash >= last;
    const caption = `${over ? `Finished in ${last}` : flash} flashes, error ${frame.rmse.toFixed(1)} dB`;
    drawField(name, over ? { ...frame, location: null } : frame, caption);
  }
  drawErrors(flash);
}

function playing(on) {
  clearInterval(timer);
  play.textContent = on ? "Pause" : "Play";
  if (!on) return;
  if (step.value === step.max) step.value = 0;
  timer = setInterval(() => {
    step.stepUp();
    draw();
    if (step.value === step.max) playing(false);
  }, FRAME_MS);
}

const load = reporting(async () => {
  playing(false);
  another.disabled = play.disabled = severity.disabled = true;
  try {
    simulation = await json(`simulation?severity=${severity.value}&seed=${seed++}`);
  } finally {
    another.disabled = severity.disabled = false;
    play.disabled = !simulation;
  }
  step.max = Math.max(...Object.values(simulation.frames).map((frames) => frames.length - 1));
  step.value = 0;
  drawField("truth", { threshold: simulation.truth }, "A synthetic right eye");
  draw();
  playing(!matchMedia("(prefers-reduced-motion: reduce)").matches);
});

another.onclick = severity.onchange = load;
play.onclick = () => playing(play.textContent === "Play");
step.oninput = () => { playing(false); if (simulation) draw(); };
document.getElementById("setup").addEventListener("submit", () => playing(false));
load();
