// The screen as a perimeter. Nothing here is calibrated: it assumes a white of 200 cd/m² and a gamma of 2.2.
import { sleep } from "./api.js";
import { byId, element } from "./dom.js";
import { BACKGROUND, FLASH_MS, GAP_MS, WINDOW_MS, ZERO_DB } from "./protocol.js";

const WHITE = 200, GAMMA = 2.2;
const QUICKEST_MS = 150; // a press before this can't be an answer to the flash
const PRESS_MS = 450; // a usual response time
const DEAF_MS = 400; // so that a late answer isn't taken for the reply to a prompt
const SETTLE_MS = 3000; // the longest that a window takes to get back to its size in full screen
const LEAST_REACH = [28, 22]; // degrees that fit on the screen, whatever the grid

/** From white to a few grey levels above the background. */
export const DB_RANGE = [Math.ceil(10 * Math.log10(ZERO_DB / (WHITE - BACKGROUND))), 36];
/** The seconds that a flash takes with its gap, for a time budget, if as many as two in three are missed. */
export const PACE = ((GAP_MS[0] + GAP_MS[1]) / 2 + (2 * WINDOW_MS + PRESS_MS) / 3) / 1000;
export const canShow = ([brightest, dimmest]) => brightest >= DB_RANGE[0] && dimmest <= DB_RANGE[1];

const [desk, stage, spot, prompt, choices, corner] = ["desk", "stage", "spot", "prompt", "choices", "corner"].map(byId);
const tan = (degrees) => Math.tan(degrees * Math.PI / 180);
const grey = (luminance) => `rgb(${Array(3).fill(Math.round(255 * (luminance / WHITE) ** (1 / GAMMA)))})`;

export class Stage {
  #closing = new AbortController();
  #onInput = () => {};
  #endWait = () => {};
  #reach;
  /** Why the flashes must halt, since the last prompt: "pause", "stop" or nothing. */
  halt = "";

  /** The stage closes when `signal` aborts, and then whatever waits on it throws. */
  constructor(points, signal) {
    this.#reach = LEAST_REACH.map((least, axis) => Math.max(least, ...points.map((point) => Math.abs(point[axis]) + 1)));
    this.signal = AbortSignal.any([signal, this.#closing.signal]);
    const on = (target, type, listener) => target.addEventListener(type, listener, { signal: this.signal });
    on(window, "keydown", (event) => this.#key(event));
    // A press counts as the finger lands, but only a whole tap lets a prompt go back to full screen.
    on(stage, "pointerdown", (event) => event.target.closest("button") || this.#input("touch"));
    on(stage, "click", (event) => event.target.closest("button") || this.#input("tap"));
    on(stage, "contextmenu", (event) => event.preventDefault());
    on(byId("pause"), "click", () => this.#input("pause"));
    on(byId("stop"), "click", () => this.#input("stop"));
    // In full screen the browser keeps Escape for itself, so leaving full screen is the only sign of it.
    on(document, "fullscreenchange", () => document.fullscreenElement || this.#input("away"));
    on(document, "visibilitychange", () => this.#input("away"));
    on(window, "blur", () => this.#input("away"));
    on(window, "resize", () => { this.halt ||= "pause"; });
    this.signal.addEventListener("abort", () => {
      this.#show(false);
      if (document.fullscreenElement) document.exitFullscreen();
    });
    stage.style.background = grey(BACKGROUND);
    this.#show(true);
  }

  close() { this.#closing.abort(); }

  /** It changes with the window, and the viewing distance then no longer holds. */
  get size() { return `${innerWidth} ${innerHeight} ${devicePixelRatio}`; }

  /** `size` is what the stage is expected to come back to. */
  async fillScreen(size) {
    if (document.fullscreenElement) return;
    await stage.requestFullscreen?.().catch(() => {}); // a window will do
    const deadline = Date.now() + SETTLE_MS;
    while (size && this.size !== size && Date.now() < deadline) await sleep(50, this.signal);
    if (size && document.fullscreenElement) await sleep(GAP_MS[1], this.signal); // its own resizing is no pause
    if (document.fullscreenElement) this.halt = "";
  }

  say(text) { prompt.textContent = text; }

  /**
   * Show some text with its buttons, and perhaps a steady spot. Gives the key of the button that was chosen. The space
   * bar or a tap gives "go", Escape gives "escape", and leaving full screen or the window gives "away".
   */
  async ask(text, buttons, steady) {
    const place = () => steady && this.#light(steady), asked = performance.now();
    this.say(text);
    choices.replaceChildren(...Object.entries(buttons).map(([key, label]) =>
      element("button", { onclick: () => this.#input(key) }, label)));
    corner.hidden = true;
    place();
    addEventListener("resize", place);
    try {
      const early = (input) => ["space", "tap", "escape"].includes(input) && performance.now() - asked < DEAF_MS;
      const input = await this.#next((given) => given !== "touch" && !early(given));
      return ["space", "tap"].includes(input) ? "go" : input;
    } finally {
      removeEventListener("resize", place);
      this.halt = "";
      if (!this.signal.aborted) this.#clear();
    }
  }

  /** After a random gap, flash a stimulus. Gives the answer, which is null if it was spoilt, or nothing if it wasn't shown. */
  async flash(stimulus) {
    await this.#next(() => this.halt, GAP_MS[0] + Math.random() * (GAP_MS[1] - GAP_MS[0]));
    if (!this.halt) await new Promise(requestAnimationFrame);
    this.signal.throwIfAborted();
    if (this.halt) return undefined;
    this.#light(stimulus);
    const began = performance.now(), elapsed = () => performance.now() - began;
    const shown = sleep(FLASH_MS).then(() => { spot.hidden = true; });
    const isPress = (input) => ["space", "touch"].includes(input) && elapsed() >= QUICKEST_MS;
    const input = await this.#next((given) => this.halt || isPress(given), WINDOW_MS), ms = Math.round(elapsed());
    const answer = this.halt ? { seen: null } : input ? { seen: true, response_ms: ms } : { seen: false };
    await shown;
    return answer;
  }

  /** Resolves when the person asks to stop, or with nothing once a flash or a prompt is waiting for them. */
  stopAsked() { return this.#next((input) => ["escape", "stop"].includes(input)); }

  /** The next input that is wanted, or nothing after `ms`. It ends any earlier wait, with nothing. */
  #next(wanted, ms) {
    this.#endWait();
    return new Promise((resolve, reject) => {
      this.signal.throwIfAborted();
      const abort = () => reject(this.signal.reason);
      const end = this.#endWait = (input) => {
        this.signal.removeEventListener("abort", abort);
        resolve(input);
      };
      this.signal.addEventListener("abort", abort);
      this.#onInput = (input) => wanted(input) && end(input);
      if (ms) setTimeout(end, ms);
    });
  }

  #input(input) {
    if (input === "stop") this.halt = "stop";
    else if (["pause", "escape", "away"].includes(input)) this.halt ||= "pause";
    this.#onInput(input);
  }

  /** Tab goes round a prompt's buttons and never leaves the stage, so the keys always work. */
  #key(event) {
    const buttons = [...choices.children], focused = buttons.indexOf(document.activeElement);
    if (event.key === "Tab") buttons.at(event.shiftKey ? Math.max(focused, 0) - 1 : (focused + 1) % buttons.length)?.focus();
    else if (event.key === "Escape") event.repeat || this.#input("escape");
    else if (event.key === " " && focused < 0) event.repeat || this.#input("space");
    else return;
    event.preventDefault();
  }

  #show(shown) {
    stage.hidden = !shown;
    desk.inert = shown;
    this.#clear();
  }

  #clear() {
    this.say("");
    choices.replaceChildren();
    spot.hidden = true;
    corner.hidden = false;
    stage.focus();
  }

  #light({ x, y, db, size }) {
    // The viewing distance, in pixels, at which the field just fits. The blind-spot check puts the eye there.
    const distance = Math.min(innerWidth / 2 / tan(this.#reach[0]), innerHeight / 2 / tan(this.#reach[1]));
    Object.assign(spot.style, {
      left: `calc(50% + ${distance * tan(x)}px)`,
      top: `calc(50% - ${distance * tan(y)}px)`,
      width: `${distance * tan(size)}px`,
      height: `${distance * tan(size)}px`,
      background: grey(BACKGROUND + ZERO_DB * 10 ** (-db / 10)),
    });
    spot.hidden = false;
  }
}
