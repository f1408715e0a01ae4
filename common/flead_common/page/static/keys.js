// An element with data-key is clicked when that key is pressed.
import { all, make } from "./dom.js";

const SIGNS = { ArrowLeft: "←", ArrowRight: "→", Enter: "↵" };
const SPARE = [..."1234567890abcdefhijklmnopqtvwxy"];

/** Labels that are digits are their own keys: it would mislead if 1 meant the label "0". */
export function keysFor(labels, taken) {
  const isDigit = (label) => /^\d$/.test(label);
  const spare = SPARE.filter((key) => !taken.includes(key) && !(isDigit(key) && labels.some(isDigit)));
  return labels.map((label) => (isDigit(label) ? label : spare.shift()));
}

export function bind(element, key, shownIn = element) {
  element.dataset.key = key;
  element.setAttribute("aria-keyshortcuts", key);
  shownIn.prepend(make("kbd", { ariaHidden: "true" }, SIGNS[key] ?? key.toUpperCase()));
}

/** On a French, Russian or Arabic keyboard, a key's place counts where its sign means nothing here. */
function keyOf(event) {
  if (/^[a-z0-9]$/i.test(event.key)) return event.key.toLowerCase();
  if (event.key === "/" || event.key.length > 1) return event.key;
  return /^(?:Key|Digit)(.)$/.exec(event.code)?.[1].toLowerCase();
}

export function listenForKeys(search) {
  all("[data-key]").forEach((element) => bind(element, element.dataset.key));
  addEventListener("keydown", (event) => {
    const key = keyOf(event);
    const isTaken = event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z");
    const isTyping = event.target.matches("input:not([type=checkbox]), select") || document.querySelector("dialog[open]");
    const isPressing = key === "Enter" && event.target.matches("button, a, summary");
    if (isTaken || isTyping || isPressing || !document.body.classList.contains("keys")) return;
    const target = all("[data-key]").find((element) => element.dataset.key === key && !element.closest("[hidden]"));
    if (!target && key !== "/") return;
    event.preventDefault();
    if (key === "/") search();
    // A key that is held down must not label items that nobody has read.
    else if (!event.repeat || key.startsWith("Arrow")) target.click();
  });
}
