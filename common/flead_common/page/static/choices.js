// The study's labels: a button for each, or a tick box for each where an item can have several.
import { all, allow, byId, make, show } from "./dom.js";
import { bind, keysFor } from "./keys.js";
import { isSame } from "./labelling.js";
import { state } from "./state.js";

const MOST_WORDS_IN_A_ROW = 7;
const MOST_LETTERS_IN_FULL_SIZE = 200;
let saved = [];

const controls = () => all("#choices :is(button, input)");
const ticked = () => all("#choices :checked").map((box) => box.value);

function button(label, key, give) {
  const element = make("button", { value: label, onclick: () => give([label]) }, make("bdi", {}, label));
  if (key) bind(element, key);
  element.classList.toggle("own-key", key === label);
  return element;
}

function tickBox(label, key) {
  const box = make("input", { type: "checkbox", value: label });
  // With the focus here, a screen reader says what was ticked, and Enter cannot press a button that was clicked before.
  box.onclick = () => {
    box.focus({ preventScroll: true });
    element.scrollIntoView({ block: "nearest" });
    allow("confirm", ticked().length);
  };
  const element = make("label", { className: "button" }, box, make("bdi", {}, label));
  if (key) bind(box, key, element);
  return element;
}

/** `give` takes the chosen labels. None at all is "None of these". */
export function build(give) {
  const { labels, takes_several } = state;
  const keys = keysFor(labels, takes_several ? [byId("none").dataset.key] : []);
  const fitsInARow = labels.length <= MOST_WORDS_IN_A_ROW || labels.every((label) => label.length <= 3);
  // So that a scale reads from one end to the other.
  byId("choices").classList.toggle("one-row", fitsInARow && !takes_several);
  byId("choices").classList.toggle("compact", labels.join("").length > MOST_LETTERS_IN_FULL_SIZE && !fitsInARow);
  byId("choices").replaceChildren(...labels.map((label, index) => (takes_several ? tickBox : button)(label, keys[index], give)));
  show("several", takes_several);
  byId("none").onclick = () => give([]);
  byId("confirm").onclick = () => ticked().length && give(ticked());
}

export function mark(answer) {
  saved = answer?.labels ?? [];
  for (const control of controls()) {
    if (control.type === "checkbox") control.checked = saved.includes(control.value);
    else control.ariaPressed = saved.includes(control.value) ? "true" : null;
  }
  byId("none").ariaPressed = answer?.kind === "label" && !saved.length ? "true" : null;
  allow("confirm", saved.length);
}

/** The ticks, if they differ from those that are saved. */
export const unsaved = () => (state.takes_several && !isSame(ticked(), saved) ? ticked() : null);
