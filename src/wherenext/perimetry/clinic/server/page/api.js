// Requests to the server. Each one is safe to send twice, so a passing failure is retried until it passes.
const TIMEOUT_MS = 8000, DRAWING_TIMEOUT_MS = 90_000, LONGEST_WAIT_MS = 5000;
const OVERDUE = 1 / 4; // the share of its timeout after which a request is said to be slow

/** It lasts as long as the tab, and is kept out of every address. */
export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (value) => sessionStorage.setItem("token", value),
  forget: () => sessionStorage.removeItem("token"),
};

/** The server's own answer, which asking again won't change. */
export class Refusal extends Error {
  constructor(status, cause) {
    super(`The server refused: ${cause}.`);
    this.status = status;
  }
}

/** A failure of the link, of a proxy or of the server, which may pass. */
class Outage extends Error {}

/** Resolves after a time, or rejects as soon as the signal aborts. */
export const sleep = (ms, signal) => new Promise((resolve, reject) => {
  signal?.throwIfAborted();
  const abort = () => reject(signal.reason);
  signal?.addEventListener("abort", abort);
  setTimeout(() => resolve(signal?.removeEventListener("abort", abort)), ms);
});

export const query = (values) => `?${new URLSearchParams(values)}`;

/** The server, for as long as `signal` lasts. `report` is told of any trouble in words, and with "" that it is over. */
export class Server {
  #troubles = new Map();

  constructor(signal, report) { Object.assign(this, { signal, report }); }

  get(path) { return this.#send(path, (response) => response.json()); }

  post(path, body, options) {
    const headers = { "Content-Type": "application/json", "Idempotency-Key": randomUuid() };
    return this.#send(path, (response) => response.json(), { method: "POST", headers, body: JSON.stringify(body), ...options });
  }

  /** Here a 429 means that the clinic is full, which someone has to see to. */
  start(setup) { return this.post("exams", setup, { passing: [] }); }

  /** Gives a notice if the erasing isn't finished. A 404 means that an earlier try got through. */
  erase(path) {
    const notice = async (response) => response.status === 202 ? (await response.json()).notice : "";
    return this.#send(path, notice, { method: "DELETE" }).catch((error) => {
      if (error.status !== 404) throw error;
    });
  }

  /** Something that the server takes a while to draw, with its file's name. */
  drawing(path) {
    const read = async (response) => ({
      blob: await response.blob(),
      name: decodeURIComponent(response.headers.get("Content-Disposition")?.split("''")[1] ?? ""),
    });
    return this.#send(path, read, { timeout: DRAWING_TIMEOUT_MS });
  }

  async #send(path, read, { timeout = TIMEOUT_MS, ...options } = {}) {
    const request = Symbol(), say = (text) => this.#say(request, text);
    const overdue = setTimeout(() => say("The server is slow to answer. Still waiting..."), timeout * OVERDUE);
    try {
      for (let tries = 1; ; tries++) {
        try {
          return await this.#fetch(path, read, timeout, options);
        } catch (error) {
          this.signal.throwIfAborted();
          if (!(error instanceof Outage)) throw error;
          clearTimeout(overdue);
          say(`${error.message} Trying again (${tries})...`);
        }
        await sleep(Math.min(250 * 2 ** tries, LONGEST_WAIT_MS), this.signal);
      }
    } finally {
      clearTimeout(overdue);
      say("");
    }
  }

  /** `passing` lists the server's own refusals that are worth trying again, beside its failures. */
  async #fetch(path, read, timeout, { passing = [429], ...options }) {
    const headers = { ...options.headers, ...(token.get() && { Authorization: `Bearer ${token.get()}` }) };
    const signal = AbortSignal.any([this.signal, AbortSignal.timeout(timeout)]);
    const request = new Request(`api/${path}`, { ...options, headers, signal });
    const silent = () => { throw new Outage("The server isn't answering."); };
    const response = await fetch(request).catch(silent), { status } = response;
    if (response.ok) return read(response).catch(silent);
    const error = (await response.json().catch(() => null))?.error; // a proxy's reply has none
    if (typeof error !== "string" || status >= 500 || passing.includes(status)) throw new Outage(`The server gave error ${status}.`);
    throw new Refusal(status, error);
  }

  #say(request, text) {
    if (text) this.#troubles.set(request, text);
    else if (!this.#troubles.delete(request)) return;
    if (!this.signal.aborted) this.report([...this.#troubles.values()].at(-1) ?? "");
  }
}

/** Of version 4. The browser's own is missing from a page that comes over plain HTTP. */
function randomUuid() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  [bytes[6], bytes[8]] = [bytes[6] & 0x0f | 0x40, bytes[8] & 0x3f | 0x80];
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
