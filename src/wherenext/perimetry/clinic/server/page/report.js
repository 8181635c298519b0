// The server's reports, shown in the page or saved.
import { button, element } from "./dom.js";

const KEPT_MS = 60_000;

/** All the words of a report come first, so that a screen reader finds them and nobody has to scroll for them. */
export async function showReport(root, server, path) {
  const section = root.appendChild(element("section", { id: "report" }, element("p", { role: "status" }, "Drawing...")));
  const { blob } = await server.drawing(path).finally(() => section.replaceChildren());
  const { body } = new DOMParser().parseFromString(await blob.text(), "text/html");
  section.append(...body.querySelectorAll(":scope > :not(h1, img)"), ...body.querySelectorAll("img"));
}

/** A plain link would not carry the token. */
export const download = (server, text, path) => button(text, async () => {
  const { blob, name } = await server.drawing(path), href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), KEPT_MS);
});
