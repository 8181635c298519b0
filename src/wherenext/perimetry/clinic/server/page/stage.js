// The screen as a perimeter. Nothing here is calibrated: it assumes a white of 200 cd/m² and a gamma of 2.2.
import { sleep } from "./api.js";

const WHITE = 200, GAMMA = 2.2, BACKGROUND = 10, ZERO_DB = 10000 / Math.PI;
const SIZE_III = 0.43, FLASH_MS = 200, WINDOW_MS = 1500, GAP_MS = [300, 900];
const QUICKEST_MS = 150; // a press before this can't be an answer to the flash
const REACH = { x: 28, y: 22 }; // degrees that must fit on the screen

/** From white to a few grey levels above the background. */
export const DB_RANGE = [Math.ceil(10 * Math.log10(ZERO_DB / (WHITE - BACKGROUND))), 36];

const [stage, spot, prompt] = ["stage", "spot", "prompt"].map((id) => document.getElementById(id));
const tan = (degrees) => Math.tan(degrees * Math.PI / 180);
const grey = (luminance) => `rgb(${Array(3).fill(Math.round(255 * (luminance / WHITE) ** (1 / GAMMA)))})`;

export class Stopped extends Error {}

export class Stage {
  #onKey = () => {};
  #size;
  /** The visitor pressed Escape, left the tab or resized the window since the last prompt. */
  disturbed = false;

  async open() {
    stage.style.background = grey(BACKGROUND);
    stage.hidden = false;
    await stage.requestFullscreen?.().catch(() => {});
    stage.focus();
    stage.onkeydown = (event) => {
      if (![" ", "Escape"].includes(event.key) || event.repeat) return;
      event.preventDefault();
      if (event.key === "Escape") this.disturbed = true;
      this.#onKey(event.key);
    };
    stage.onpointerdown = () => this.#onKey(" ");
    stage.onblur = () => { this.disturbed = true; };
  }

  async close() {
    stage.hidden = true;
    if (document.fullscreenElement) await document.exitFullscreen();
  }

  /** Whether the window has changed size since the last prompt, so that the viewing distance no longer holds. */
  get resized() { return this.#size !== `${innerWidth} ${innerHeight}`; }

  say(text) { prompt.textContent = text; }

  /** Show some text, and perhaps a steady spot, until the space bar. Escape stops the exam. */
  async ask(text, steady) {
    this.say(`${text}\nEscape stops.`);
    const place = () => steady && this.#light(steady);
    place();
    addEventListener("resize", place);
    await sleep(400); // so that a late answer isn't taken for this press
    const key = await new Promise((resolve) => { this.#onKey = resolve; });
    removeEventListener("resize", place);
    this.say("");
    spot.hidden = true;
    this.disturbed = false;
    this.#size = `${innerWidth} ${innerHeight}`;
    if (key === "Escape") throw new Stopped();
  }

  /** After a random gap, flash a stimulus. `seen` is null if the flash was spoilt. */
  async flash(stimulus) {
    await sleep(GAP_MS[0] + Math.random() * (GAP_MS[1] - GAP_MS[0]));
    await new Promise(requestAnimationFrame);
    this.#light(stimulus);
    const began = performance.now();
    const shown = sleep(FLASH_MS).then(() => { spot.hidden = true; });
    const pressed = new Promise((resolve) => {
      sleep(QUICKEST_MS).then(() => { this.#onKey = () => resolve(Math.round(performance.now() - began)); });
    });
    const ms = await Promise.race([pressed, sleep(WINDOW_MS)]);
    await shown;
    this.disturbed ||= this.resized;
    return this.disturbed ? { seen: null } : { seen: ms !== undefined, response_ms: ms };
  }

  #light({ x, y, db, size = SIZE_III }) {
    // The viewing distance, in pixels, at which the field just fits. The blind-spot check puts the eye there.
    const distance = Math.min(innerWidth / 2 / tan(REACH.x), innerHeight / 2 / tan(REACH.y));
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
