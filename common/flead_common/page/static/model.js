// The finished model, and where it differs from this annotator.
import { all, byId, counted, number, show } from "./dom.js";
import { labelsText, row, tag } from "./items.js";
import { get } from "./requests.js";
import { change, state } from "./state.js";

let isKnown = false;

function rowOf(item) {
  const guess = `Model: ${labelsText(item.guess)} (${Math.round(100 * item.probability)}%)`;
  return row(item, state.preferences.blur, tag(`You: ${labelsText(item.answer.labels)}`), tag(guess, "plain"));
}

async function load(start) {
  const { items, total, compared } = await get("differences", { start });
  isKnown = compared !== null;
  const same = `The model chooses your label for ${number(compared - total)} of your ${counted(compared ?? 0, "item")}.`;
  const order = total ? " Here are the others, starting where it is furthest from you." : "";
  const found = compared ? same + order : "You labelled no item, so there is nothing to compare.";
  const waiting = state.one_visit ? "The server has not sent this yet." : "Your computer is running the model on your items…";
  byId("difference").textContent = isKnown ? found : waiting;
  if (start) byId("differences").append(...items.map(rowOf));
  else byId("differences").replaceChildren(...items.map(rowOf));
  show("more-differences", start + items.length < total);
}

export const open = () => load(0);

export function update() {
  all("[data-model-file]").forEach((element) => (element.hidden = element.dataset.modelFile !== state.model_file));
  show("not-built", state.not_built);
  if (!isKnown) load(0);
}

byId("build").onclick = () => change("build");
byId("more-differences").onclick = () => load(byId("differences").children.length);
