// Building the page. Text only ever goes in as text.
export const byId = (id) => document.getElementById(id);

export const template = (id) => byId(id).content.cloneNode(true);

/** An element with these properties. A child that is false or null is left out. */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child || child === 0));
  return made;
}

export const link = (href, text) => element("a", { href }, text);
export const paragraph = (...children) => element("p", {}, ...children);
export const notice = (text) => element("p", { className: "notice" }, text);
export const controls = (...children) => element("div", { className: "controls" }, ...children);
export const options = (names, chosen) => names.map((name) => new Option(name, name, false, name === chosen));

export function table(header, rows) {
  const row = (tag) => (cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  const parts = [element("thead", {}, row("th")(header)), element("tbody", {}, ...rows.map(row("td")))];
  return element("div", { className: "table" }, element("table", {}, ...parts));
}

/** Show a line in the notice with this id, or with "" hide it. */
export function announce(id, text) {
  Object.assign(byId(id), { textContent: text, hidden: !text });
}

/** A screen reader speaks a live region whenever it is written to, so it is written only when it changes. */
export function update(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

/** An event handler that shows what goes wrong. Leaving a view aborts its work, and that is no fault. */
export const reporting = (action) => async (event) => {
  announce("error", "");
  try {
    await action(event);
  } catch (error) {
    if (error.status === 401) dispatchEvent(new Event("tokenneeded"));
    else if (error.name !== "AbortError") announce("error", error.message);
  }
};

/** A button that can't be pressed again while its action runs. */
export function button(text, action) {
  const made = element("button", { type: "button" }, text);
  made.onclick = reporting(async () => {
    made.disabled = true;
    try {
      await action();
    } finally {
      made.disabled = false;
    }
  });
  return made;
}
