// Plays back a simulated exam by a chosen strategy and by ZEST, side by side.
import { query } from "./api.js";
import { options, reporting, template, update } from "./dom.js";
import { drawField, shape } from "./field.js";

const FRAME_MS = 70, SAME_DB = 0.1;
const CHART = { left: 50, right: 790, top: 24, bottom: 140 };

/** Which did better, from each one's name, flashes and final error. */
export function verdict(ours, zest) {
  const quicker = Math.sign(zest.flashes - ours.flashes);
  const closer = Math.abs(zest.rmse - ours.rmse) < SAME_DB ? 0 : Math.sign(zest.rmse - ours.rmse);
  const name = (side) => side > 0 ? ours.name : zest.name;
  const outcome = quicker + closer ? `${name(quicker + closer)} did better`
    : quicker ? `${name(quicker)} was quicker, and ${name(closer)} was closer to the truth` : "the two did as well";
  const figures = [ours, zest].map((run) => `${run.name} took ${run.flashes} flashes, with an error of ${run.rmse.toFixed(1)} dB`);
  return `On this eye, ${outcome}: ${figures.join("; ")}. One eye proves little, so try another.`;
}

function drawErrors(chart, runs, flash, most) {
  const { left, right, top, bottom } = CHART;
  const worst = Math.max(...runs.flatMap(({ frames }) => frames.map((frame) => frame.rmse)));
  const x = (number) => left + (right - left) * number / most, y = (db) => bottom - (bottom - top) * db / worst;
  const shapes = [shape("text", { x: left, y: 13 }, "Error (dB, root mean square) against flashes")];
  for (let db = 0; db <= worst; db += worst > 10 ? 5 : 2) {
    shapes.push(shape("line", { x1: left, x2: right, y1: y(db), y2: y(db) }));
    shapes.push(shape("text", { x: left - 8, y: y(db) + 4, "text-anchor": "end" }, db));
  }
  for (let number = 0; number <= most; number += 50) {
    shapes.push(shape("text", { x: x(number), y: bottom + 20, "text-anchor": "middle" }, number));
  }
  for (const { id, name, frames } of runs) {
    const points = frames.slice(0, flash + 1).map((frame, number) => [x(number), y(frame.rmse)]);
    const [endX, endY] = points.at(-1);
    shapes.push(shape("polyline", { class: id, points: points.join(" ") }));
    shapes.push(shape("text", { class: id, x: endX + 6, y: endY + (id === "zest" ? -5 : 12) }, name));
  }
  chart.replaceChildren(...shapes);
}

export async function simulationView({ root, server, signal }) {
  root.append(template("simulation"));
  const find = (selector) => root.querySelector(selector);
  const [rival, severity, another, play, step] = ["#rival", "#severity", "#another", "#play", "#step"].map(find);
  let points, runs, timer, seed = 0;

  function show(id, frame, caption) {
    drawField(find(`#${id} svg`), points, frame);
    find(`#${id} figcaption`).textContent = caption;
  }

  function draw() {
    const flash = find("#count").value = step.valueAsNumber;
    for (const { id, frames, flashes } of runs) {
      const frame = frames[Math.min(flash, flashes)], over = flash >= flashes;
      const caption = `${over ? `Finished in ${flashes}` : flash} flashes, error ${frame.rmse.toFixed(1)} dB`;
      show(id, over ? { ...frame, location: null } : frame, caption);
    }
    drawErrors(find("#errors"), runs, flash, step.max);
    update(find("#verdict"), step.value === step.max ? verdict(...runs) : "");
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

  async function load() {
    playing(false);
    const inputs = [rival, severity, another, play], names = { chosen: rival.value, zest: "ZEST" };
    inputs.forEach((input) => { input.disabled = true; });
    try {
      const { blob } = await server.drawing(`simulation${query({ strategy: rival.value, severity: severity.value, seed })}`);
      const simulation = JSON.parse(await blob.text());
      points = simulation.points;
      runs = Object.entries(simulation.frames)
        .map(([id, frames]) => ({ id, name: names[id], frames, flashes: frames.length - 1, rmse: frames.at(-1).rmse }));
      show("truth", { threshold: simulation.truth }, "A synthetic right eye");
    } finally {
      inputs.forEach((input) => { input.disabled = input === play && !runs; });
    }
    find("#chosen h3").textContent = names.chosen;
    step.max = Math.max(...runs.map((run) => run.flashes));
    step.value = 0;
    draw();
    playing(!signal.aborted && !matchMedia("(prefers-reduced-motion: reduce)").matches);
  }

  rival.onchange = severity.onchange = reporting(load);
  another.onclick = reporting(() => { seed++; return load(); });
  play.onclick = () => playing(play.textContent === "Play");
  step.oninput = () => { playing(false); if (runs) draw(); };
  signal.addEventListener("abort", () => playing(false));
  const { strategies } = await server.get("choices");
  rival.append(...options(Object.keys(strategies).filter((name) => !["zest", "monitor"].includes(name)), "standard"));
  await load();
}
