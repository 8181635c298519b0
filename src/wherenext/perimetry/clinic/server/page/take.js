// An exam that the visitor takes: a check of the viewing distance, the flashes, and the printout.
import { json, reporting, request, sleep } from "./api.js";
import { DB_RANGE, Stage, Stopped } from "./stage.js";

const BLIND_SPOT = { x: 15.5, y: -1.5 }, FIXATION_CHECKS = 8, RETRY_MS = 1000;
const form = document.getElementById("setup"), result = document.getElementById("result");

/** The blind spot lies at a known angle, so a dot that vanishes in it fixes the distance. Then that is tested. */
async function findDistance(stage, eye) {
  const side = eye === "OD" ? 1 : -1, bright = { y: BLIND_SPOT.y, db: DB_RANGE[0], size: 1.5 };
  const [blind, mirror] = [side, -side].map((sign) => ({ ...bright, x: sign * BLIND_SPOT.x }));
  for (let advice = ""; ;) {
    await stage.ask(`${advice}Cover your ${side > 0 ? "left" : "right"} eye, and look only at the cross. ` +
      "Move slowly nearer or further until the white dot vanishes. Stay there, and press the space bar.", blind);
    await stage.ask("Now a quick check. Keep looking at the cross, and press the space bar whenever a dot flashes.\n" +
      "Press it to start.");
    const wrong = [];
    for (const stimulus of [mirror, blind, blind, mirror, blind]) {
      if ((await stage.flash(stimulus)).seen !== (stimulus === mirror)) wrong.push(stimulus);
    }
    if (!wrong.length) return;
    advice = wrong.includes(mirror) ? "You missed a dot that should be plain. " : "The dot is not in your blind spot yet. ";
  }
}

/** An answer counts once however often it is sent, so it is sent until the server has it. */
async function send(stage, path, answer) {
  for (;;) {
    try {
      return await json(path, answer);
    } catch (error) {
      if (!(error instanceof TypeError)) throw error;
      await stage.ask("The server can't be reached. Your answers are kept. Press the space bar to try again.");
      await sleep(RETRY_MS);
    }
  }
}

async function examine(stage, setup) {
  const ready = "Stay as you are, and keep looking at the cross. Press the space bar whenever you see a flash, however " +
    "faint. Many are too faint to see.\nPress it to start.";
  await findDistance(stage, setup.eye);
  await stage.ask(ready);
  let { id, stimulus } = await json("exams", setup);
  while (stimulus) {
    const answer = { number: stimulus.number, ...await stage.flash(stimulus) };
    ({ stimulus } = await send(stage, `exams/${id}/answers`, answer));
    if (stimulus && stage.resized) await findDistance(stage, setup.eye).then(() => stage.ask(ready));
    else if (stimulus && stage.disturbed) await stage.ask("Paused. Press the space bar to go on.");
  }
  return id;
}

async function showPrintout(id) {
  const page = new DOMParser().parseFromString(await (await request(`exams/${id}/printout`)).text(), "text/html");
  document.getElementById("printout").src = page.querySelector("img").src;
  document.getElementById("pdf").href = URL.createObjectURL(await (await request(`exams/${id}/printout.pdf`)).blob());
  result.hidden = false;
}

form.onsubmit = reporting(async (event) => {
  event.preventDefault();
  const { eye, age, strategy } = Object.fromEntries(new FormData(form)), stage = new Stage();
  const setup = { eye, strategy, age: +age, db_range: DB_RANGE, fixation_checks: FIXATION_CHECKS, demonstration: true };
  result.hidden = true;
  await stage.open();
  try {
    const id = await examine(stage, setup);
    stage.say("That is all. Drawing your printout...");
    await showPrintout(id);
  } catch (error) {
    if (!(error instanceof Stopped)) throw error;
  } finally {
    await stage.close();
  }
  result.scrollIntoView();
});
