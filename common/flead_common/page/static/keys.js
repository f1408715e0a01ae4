// An element with data-key is clicked when that key is pressed, or that number is typed.
import { all, byId, make, setText } from "./dom.js";

const SIGNS = { ArrowLeft: "←", ArrowRight: "→", Enter: "↵" };
const SPARE = [..."1234567890abcdefhijklmnopqtvwxy"];
const NUMBER_KEY = /^[-.\d]+$/;
/** The start of a number, while more than one label could follow from it. */
let typed = "";

const numberIn = (label) => /^\+?(-?\d+(?:\.\d+)?)(?![\p{L}\d.]*[\p{L}\d])/u.exec(label.replace(/^[−–]/, "-"))?.[1];

/** A label that starts with a number is typed as that number: it would mislead if 1 meant "0", or "-1" meant "+1". */
export function keysFor(labels, taken) {
  const numbers = labels.map(numberIn);
  const spare = SPARE.filter((key) => !taken.includes(key) && !(NUMBER_KEY.test(key) && numbers.some(Boolean)));
  const isAlone = (own) => own && numbers.indexOf(own) === numbers.lastIndexOf(own);
  return numbers.map((own) => (isAlone(own) ? own : spare.shift()));
}

export function bind(element, key, shownIn = element) {
  element.dataset.key = key;
  element.setAttribute("aria-keyshortcuts", key);
  shownIn.prepend(make("kbd", { ariaHidden: "true" }, SIGNS[key] ?? key.toUpperCase()));
}

const targets = () => all("[data-key]").filter((element) => !element.closest("[hidden]"));

/** On a French, Russian or Arabic keyboard, a key's place counts where its sign means nothing here. */
function keyOf(event) {
  if (/^[a-z0-9]$/i.test(event.key)) return event.key.toLowerCase();
  const isInANumber = "-.".includes(event.key) && targets().some((element) => element.dataset.key.includes(event.key));
  if (isInANumber || event.key === "/" || event.key.length > 1) return event.key;
  return /^(?:Key|Digit)(.)$/.exec(event.code)?.[1].toLowerCase();
}

export function clearTyped(note = "") {
  typed = "";
  setText(byId("typed"), note);
}

/** On a scale of 1 to 10, "1" waits for "0" or Enter. A time limit would turn a slow "10" into two wrong labels. */
function type(key) {
  const start = key === "Enter" ? typed : typed + key;
  const fitting = targets().filter((element) => NUMBER_KEY.test(element.dataset.key) && element.dataset.key.startsWith(start));
  const exact = fitting.find((element) => element.dataset.key === start);
  if (exact && (key === "Enter" || fitting.length === 1)) {
    clearTyped();
    exact.click();
  } else if (fitting.length) {
    typed = start;
    setText(byId("typed"), `Typed ${typed}. Go on typing${exact ? ", or press Enter" : ""}.`);
  } else {
    clearTyped(`No label has the key ${start}.`);
  }
}

export function listenForKeys(search) {
  all("[data-key]").forEach((element) => bind(element, element.dataset.key));
  addEventListener("keydown", (event) => {
    const isTyping = event.target.matches("input:not([type=checkbox]), select");
    // A key that is held down must not answer items that nobody has read.
    if (event.repeat && (event.key === "Enter" || (event.key === " " && event.target.matches("button")))) return event.preventDefault();
    const key = keyOf(event);
    const isTaken = event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z");
    if (!key || isTaken || isTyping || document.querySelector("dialog[open]") || !document.body.classList.contains("keys")) return;
    if (NUMBER_KEY.test(key) || (typed && key === "Enter")) {
      event.preventDefault();
      return event.repeat || byId("label-view").hidden || type(key);
    }
    if (key !== "Shift") clearTyped();
    const target = targets().find((element) => element.dataset.key === key);
    const isPressing = key === "Enter" && event.target.matches("button, a, summary");
    if (isPressing || (!target && key !== "/")) return;
    event.preventDefault();
    if (key === "/") search();
    else if (!event.repeat || key.startsWith("Arrow")) target.click();
  });
}
