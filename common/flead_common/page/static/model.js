// The finished model, and where it differs from this annotator. Only `flead join` has this view.
import { all, byId, counted, drawPaged, number, show } from "./dom.js";
import { labelsText, row, tag } from "./items.js";
import { answers, placeOf } from "./labelling.js";
import { state, store } from "./state.js";

let isKnown = false;
let isLoading = false;

function rowOf({ id, guess, probability }) {
  const model = `Model: ${labelsText(guess)} (${Math.round(100 * probability)}%)`;
  return row(placeOf(id), tag(`You: ${labelsText(answers.get(id).labels)}`), tag(model, "plain"));
}

export async function open() {
  isLoading = true;
  const { items, compared } = await store.differences().finally(() => (isLoading = false));
  isKnown = compared !== null;
  const same = `The model chooses your label for ${number(compared - items.length)} of your ${counted(compared ?? 0, "item")}.`;
  const order = items.length ? " Here are the others, starting where it is furthest from you." : "";
  const found = compared ? same + order : "You labelled no item, so there is nothing to compare.";
  const waiting = state.one_visit ? "The server has not sent this yet." : "Your computer is running the model on your items…";
  byId("difference").textContent = isKnown ? found : waiting;
  drawPaged(byId("differences"), byId("more-differences"), items, rowOf);
}

export function update() {
  all("[data-model-file]").forEach((element) => (element.hidden = element.dataset.modelFile !== state.model_file));
  show("not-built", state.not_built);
  if (!isKnown && !isLoading) open();
}
