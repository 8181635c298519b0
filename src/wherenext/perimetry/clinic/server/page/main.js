// Each view has an address after the #, so a reload, Back and a bookmark all work.
import { Server, token } from "./api.js";
import { announce, byId, element, reporting, template } from "./dom.js";
import { examView } from "./exam.js";
import { patientsView, patientView, progressionView } from "./patients.js";
import { simulationView } from "./simulation.js";
import { visitView } from "./visit.js";

const VIEWS = {
  "/patients": patientsView,
  "/patient": patientView,
  "/progression": progressionView,
  "/visit": visitView,
  "/exam": examView,
  "/watch": simulationView,
};
const main = document.querySelector("main");
let leaving = new AbortController();

/** Without the token there are no patients to show, so a visitor gets the simulation and an exam to take. */
function homeView(view) {
  if (token.get()) return patientsView(view);
  const parts = [simulationView, visitView].map((show) => [show, view.root.appendChild(element("section"))]);
  return Promise.all(parts.map(([show, root]) => show({ ...view, root })));
}

function tokenView({ root }) {
  root.append(template("token"));
  root.querySelector("form").onsubmit = (event) => {
    event.preventDefault();
    token.set(event.target.elements.token.value.trim());
    route();
  };
}

function show(view, keys = {}) {
  leaving.abort();
  const { signal } = leaving = new AbortController(), root = element("div");
  announce("trouble", "");
  byId("lock").hidden = !token.get();
  main.replaceChildren(root);
  main.focus({ preventScroll: true });
  const server = new Server(signal, (text) => announce("trouble", text));
  reporting(() => view({ root, keys, signal, server, again: route }))();
}

function route() {
  const given = location.hash.match(/^#token=([!-~]+)$/)?.[1];
  if (given) {
    token.set(unescape(given)); // unlike decodeURIComponent, it lets a lone % be
    history.replaceState(null, "", "#/");
  }
  const [, path, search] = location.hash.match(/^#?([^?]*)(.*)/s);
  show(VIEWS[path] ?? homeView, Object.fromEntries(new URLSearchParams(search)));
}

byId("lock").onclick = () => {
  token.forget();
  route();
};
new MutationObserver(() => {
  const title = [main.querySelector("h1")?.textContent, "wherenext"].filter(Boolean).join(" - ");
  if (document.title !== title) document.title = title;
}).observe(main, { childList: true, subtree: true });
addEventListener("hashchange", route);
addEventListener("tokenneeded", () => {
  const wrong = token.get();
  token.forget();
  show(tokenView);
  if (wrong) announce("error", "The server doesn't know that token.");
});
// The browser may keep this page for Back, and a flash must not be in the middle of being shown when it returns.
addEventListener("pageshow", (event) => event.persisted && route());
route();
