// Requests to the server. Each one is safe to send twice, so a passing failure is retried until it passes.
const TIMEOUT_MS = 8000, DRAWING_TIMEOUT_MS = 90_000, LONGEST_WAIT_MS = 5000;
const OVERDUE = 1 / 4; // the share of its timeout after which a request is said to be slow

/** It lasts as long as the tab, and is kept out of every address. */
export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (value) => sessionStorage.setItem("token", value),
  forget: () => sessionStorage.removeItem("token"),
};

export class Refusal extends Error {
  constructor(status, cause) {
    super(`The server refused: ${cause}.`);
    this.status = status;
  }
}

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

  post(path, body) {
    const key = Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0"));
    const headers = { "Content-Type": "application/json", "Idempotency-Key": key.join("") };
    return this.#send(path, (response) => response.json(), { method: "POST", headers, body: JSON.stringify(body) });
  }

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
          return await read(await this.#fetch(path, options, timeout));
        } catch (error) {
          this.signal.throwIfAborted();
          if (!isPassing(error, options.method)) throw error;
          clearTimeout(overdue);
          say(`The server ${error.status ? `gave error ${error.status}` : "isn't answering"}. Trying again (${tries})...`);
        }
        await sleep(Math.min(250 * 2 ** tries, LONGEST_WAIT_MS), this.signal);
      }
    } finally {
      clearTimeout(overdue);
      say("");
    }
  }

  async #fetch(path, options, timeout) {
    const headers = { ...options.headers, ...(token.get() && { Authorization: `Bearer ${token.get()}` }) };
    const signal = AbortSignal.any([this.signal, AbortSignal.timeout(timeout)]);
    const response = await fetch(`api/${path}`, { ...options, headers, signal });
    if (response.ok) return response;
    const { error } = await response.json().catch(() => ({ error: `error ${response.status}` })); // a proxy's is HTML
    throw new Refusal(response.status, error);
  }

  #say(request, text) {
    if (text) this.#troubles.set(request, text);
    else if (!this.#troubles.delete(request)) return;
    if (!this.signal.aborted) this.report([...this.#troubles.values()].at(-1) ?? "");
  }
}

/** A 429 to a POST means that the clinic is full, which someone has to see to. */
const isPassing = ({ status }, method) => !status || status >= 500 || status === 408 || (status === 429 && !method);
