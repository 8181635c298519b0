// An exam on this screen: a check of the viewing distance, and the flashes, with their pauses.
import { Server } from "./api.js";
import { DIAMETERS } from "./protocol.js";
import { DB_RANGE, Stage } from "./stage.js";

const BLIND_SPOT = { x: 15.5, y: -1.5 }, DOT = { db: DB_RANGE[0], size: 1.5 };
const KEPT = "Your answers are kept.", BUTTONS = { go: "Go on", stop: "Stop" };
const WORDS = matchMedia("(pointer: coarse)").matches
  ? { press: "tap the screen", Press: "Tap the screen", pause: "Pause and Stop are in the corner." }
  : { press: "press the space bar", Press: "Press the space bar", pause: "Escape pauses." };

/** Give an exam from wherever it stands, until it is over or the person stops. */
export async function take(exam, points, signal) {
  const stage = new Stage(points, signal);
  try {
    await new ScreenExam(exam, stage).run();
  } catch (error) {
    if (error.name !== "AbortError" || signal.aborted) throw error;
  } finally {
    stage.close();
  }
}

class ScreenExam {
  /** The stage's size when the viewing distance was last found. */
  #checkedAt;

  constructor(exam, stage) { Object.assign(this, { exam, stage, path: `exams/${exam.id}` }); }

  async run() {
    const { stage, path } = this;
    await stage.fillScreen();
    let { stimulus } = await this.#request((server) => server.get(path));
    stage.halt = "";
    while (stimulus) {
      if (stage.halt) await this.#pause();
      if (this.#checkedAt !== stage.size) {
        await this.#findDistance();
        continue;
      }
      const answer = await stage.flash({ ...stimulus, size: DIAMETERS[this.exam.size] });
      if (answer) ({ stimulus } = await this.#answer({ number: stimulus.number, ...answer }));
    }
  }

  /** If another tab has answered meanwhile, the exam goes on from where the server has it. */
  #answer(answer) {
    return this.#request((server) => server.post(`${this.path}/answers`, answer).catch((error) => {
      if (error.status !== 409) throw error;
      return server.get(this.path);
    }));
  }

  /** While the server is in trouble the stage says so, and the person may stop. Afterwards they say when to go on. */
  async #request(send) {
    const { stage } = this;
    let trouble = "", asking, waiting = true;
    const tell = () => asking || stage.say(trouble && `${trouble}\n${KEPT}`);
    const offerToStop = async () => {
      while (waiting && await stage.stopAsked()) {
        if (!trouble) continue;
        asking = this.#confirmStop();
        await asking;
        asking = undefined;
        stage.halt = "pause";
        tell();
      }
    };
    offerToStop().catch(() => {}); // it fails only when the stage closes, as the request then does
    const reply = await send(new Server(stage.signal, (text) => {
      trouble = text;
      stage.halt ||= "pause";
      tell();
    }));
    waiting = false;
    await asking;
    return reply;
  }

  async #pause() {
    let choice = this.stage.halt;
    while (choice !== "go") {
      if (choice === "stop" || choice === "escape") choice = await this.#confirmStop();
      else choice = await this.stage.ask(`Paused. ${KEPT}\n${WORDS.Press} to go on.`, BUTTONS);
    }
    await this.stage.fillScreen(this.#checkedAt);
  }

  /** No key that is pressed by habit stops the exam: Escape goes back to the pause. */
  async #confirmStop() {
    const question = `Stop this exam? ${KEPT} You can go on later from the exam's page.`;
    const choice = await this.stage.ask(question, { go: "Go on", leave: "Stop the exam" });
    if (choice === "leave") this.stage.close();
    this.stage.signal.throwIfAborted();
    return choice === "go" ? "go" : "pause";
  }

  /** A prompt that is shown again after any pause. */
  async #instruct(text, steady) {
    for (let choice; (choice = await this.stage.ask(text, BUTTONS, steady)) !== "go";) {
      this.stage.halt = choice === "stop" ? "stop" : "pause";
      await this.#pause();
    }
  }

  /** The blind spot lies at a known angle, so a dot that vanishes in it fixes the distance. Then that is tested. */
  async #findDistance() {
    const { stage } = this, side = this.exam.eye === "OD" ? 1 : -1;
    const [blind, mirror] = [side, -side].map((sign) => ({ ...DOT, x: sign * BLIND_SPOT.x, y: BLIND_SPOT.y }));
    for (let advice = this.#checkedAt ? "The window has changed size, so the distance must be found again. " : ""; ;) {
      await this.#instruct(`${advice}Cover your ${side > 0 ? "left" : "right"} eye, and look only at the cross. ` +
        `Move slowly nearer or further until the white dot vanishes. Stay there, and ${WORDS.press}.`, blind);
      this.#checkedAt = stage.size;
      await this.#instruct(`Now a quick check. Keep looking at the cross, and ${WORDS.press} whenever a dot flashes.\n` +
        `${WORDS.Press} to start.`);
      const wrong = [];
      for (const dot of [mirror, blind, blind, mirror, blind]) {
        if (await this.#sees(dot) !== (dot === mirror)) wrong.push(dot);
      }
      if (!wrong.length) break;
      advice = wrong.includes(mirror) ? "You missed a dot that should be plain. " : "The dot is not in your blind spot yet. ";
    }
    await this.#instruct(`Stay as you are, and keep looking at the cross. ${WORDS.Press} whenever you see a flash, ` +
      `however faint. Many are too faint to see. ${WORDS.pause}\n${WORDS.Press} to start.`);
  }

  async #sees(dot) {
    for (;;) {
      if (this.stage.halt) await this.#pause();
      const { seen = null } = await this.stage.flash(dot) ?? {};
      if (seen !== null) return seen;
    }
  }
}
