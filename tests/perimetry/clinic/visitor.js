// A patient at the page. Each eye sees every flash but those in its blind spot, and in the upper right.
// They follow the instructions, but leave a pause to the test. Time runs fast for as many `flashes` as the test says.
window.visitor = { flashes: Infinity, tooFar: false, prompts: [] };

const [later, now, timeout] = [setTimeout, performance.now.bind(performance), AbortSignal.timeout.bind(AbortSignal)];
const speed = () => visitor.flashes > 0 ? 50 : 1;
let clock = 0, read = now();
performance.now = () => clock += speed() * (-read + (read = now()));
window.setTimeout = (action, ms) => later(action, ms <= 1500 && ms !== 1000 ? Math.ceil(ms / speed()) : ms);
window.requestAnimationFrame = (action) => later(action);
AbortSignal.timeout = (ms) => timeout(visitor.timeout ?? ms);

addEventListener("DOMContentLoaded", () => {
  const [stage, spot, prompt] = ["stage", "spot", "prompt"].map((id) => document.getElementById(id));
  const press = () => matchMedia("(pointer: coarse)").matches
    ? ["pointerdown", "click"].forEach((type) => stage.dispatchEvent(new PointerEvent(type)))
    : dispatchEvent(new KeyboardEvent("keydown", { key: " " }));
  let side, examining;
  new MutationObserver(() => {
    const text = prompt.textContent;
    if (!text) return;
    visitor.prompts.push(text);
    if (text.includes("Cover your")) [side, examining] = [text.includes("Cover your left") ? 1 : -1, false];
    if (text.includes("Stay as you are")) examining = true;
    if (text.includes("not in your blind spot")) visitor.tooFar = false;
    if (/Cover your|to start/.test(text)) setTimeout(press, 500);
  }).observe(prompt, { childList: true });
  new MutationObserver(() => {
    if (spot.hidden || prompt.textContent) return;
    if (examining) visitor.flashes--;
    const tan = (degrees) => Math.tan(degrees * Math.PI / 180), box = spot.getBoundingClientRect();
    const distance = Math.min(innerWidth / 2 / tan(28), innerHeight / 2 / tan(22));
    const [x, y] = [box.x + box.width / 2 - innerWidth / 2, innerHeight / 2 - box.y - box.height / 2]
      .map((pixels) => Math.atan(pixels / distance) * 180 / Math.PI);
    const blind = !visitor.tooFar && Math.hypot(x - 15 * side, y + 2) < 2.5;
    if (!blind && +spot.style.background.match(/\d+/)[0] > 78 && !(x > 0 && y > 0)) setTimeout(press, 250);
  }).observe(spot, { attributeFilter: ["hidden"] });
});
