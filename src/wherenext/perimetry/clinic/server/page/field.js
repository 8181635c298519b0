// A field as a map of grey squares.
const WHITE_DB = 38;
/** A square is sharp once its 90% interval reaches no further than this. */
export const SURE_DB = 3.5;

export function shape(tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return made;
}

/** `spread` blurs a square that is in doubt, and `location` has a ring. */
export function drawField(picture, points, { threshold, spread, location, seen }) {
  const apart = ([x, y]) => Math.min(...points.map(([u, v]) => Math.max(Math.abs(x - u), Math.abs(y - v)) || Infinity));
  const shapes = points.flatMap(([x, y], index) => {
    const db = threshold[index], side = 0.95 * apart([x, y]);
    const square = shape("rect", { x: x - side / 2, y: -y - side / 2, width: side, height: side });
    if (db === null) {
      square.style.cssText = "fill: none; stroke: #c8c8c8; stroke-width: .15; stroke-dasharray: .5";
      return [square];
    }
    const doubt = Math.min(Math.max((spread?.[index] ?? 0) - SURE_DB, 0) / 7, 1);
    square.style.fill = `hsl(0 0% ${Math.min(db / WHITE_DB, 1) * 100}%)`;
    if (doubt) square.style.filter = `blur(${0.23 * side * doubt}px)`;
    const ink = { fill: db < WHITE_DB / 2 ? "#fff" : "#000", opacity: 1 - 0.8 * doubt, "font-size": 0.42 * side };
    return [square, shape("text", { x, y: -y, ...ink }, Math.round(db))];
  });
  if (Number.isInteger(location)) {
    const [x, y] = points[location];
    shapes.push(shape("circle", { cx: x, cy: -y, r: apart([x, y]) / 2, class: seen ? "seen" : "missed" }));
  }
  const margin = 0.8 * Math.max(...points.map(apart));
  const [[left, width], [top, height]] = [points.map(([x]) => x), points.map(([, y]) => -y)]
    .map((values) => [Math.min(...values) - margin, Math.max(...values) - Math.min(...values) + 2 * margin]);
  picture.setAttribute("viewBox", `${left} ${top} ${width} ${height}`);
  picture.replaceChildren(...shapes);
}
