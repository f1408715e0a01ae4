// The list of one's own items, and the review of answers that come from a file.
import { byId, counted, drawPaged, make, show } from "./dom.js";
import { answerText, row, summaryOf, tag } from "./items.js";
import * as labelling from "./labelling.js";
import { Problem } from "./problems.js";
import { publish, state } from "./state.js";

const KINDS = { all: "All items", left: "Not yet seen", unsure: "Unsure", skipped: "Skipped", open: "Open sample" };
let listed = null;

const tell = (textContent, tone = "") => Object.assign(byId("brought"), { textContent, className: `alert ${tone}`, hidden: false });

function rowOf(place) {
  const answer = labelling.answerAt(place);
  const given = answer ? [tag(answerText(answer), answer.kind === "label" ? "" : "plain")] : [];
  return row(place, ...(labelling.items[place].is_open ? [tag("Open sample", "open")] : []), ...given);
}

function search() {
  const places = labelling.search(byId("query").value, byId("filter").value);
  listed = labelling.items;
  drawPaged(byId("results"), byId("more"), places, rowOf);
  byId("found").textContent = places.length ? `${counted(places.length, "item")}. Choose one to see it, or to change its label.` : "No item matches.";
}

function offerRow(offer, onchange) {
  const place = labelling.placeOf(offer.id);
  const now = labelling.answerAt(place);
  const box = make("input", { type: "checkbox", checked: offer.isChosen });
  box.onchange = () => onchange((offer.isChosen = box.checked));
  const tags = [tag(`Now: ${now ? answerText(now) : "no answer"}`, "plain"), tag(`File: ${answerText(offer.answer)}`)];
  return make("li", {}, make("label", {}, box, ...summaryOf(place), ...tags));
}

/** Shows what a file would change, and saves the ticked rows on request. A stale row starts unticked. */
function review(text, offers, options) {
  const rows = offers.map((offer) => ({ ...offer, isChosen: !offer.is_stale })).sort((one, other) => one.isChosen - other.isChosen);
  const chosen = () => rows.filter((offer) => offer.isChosen).map(({ id, answer }) => [id, answer]);
  const count = () => (byId("apply").textContent = `Apply ${counted(chosen().length, "change")}`);
  const stale = rows.length - chosen().length;
  const kept = stale ? ` Not ticked: ${counted(stale, "item")} that you have changed in this page since the file was saved.` : "";
  byId("review-text").textContent = text + kept;
  drawPaged(byId("offers"), byId("more-offers"), rows, (offer) => offerRow(offer, count));
  count();
  byId("apply").onclick = async () => {
    const changes = chosen();
    if (changes.length) await labelling.record(changes, options);
    tell(`Changed ${counted(changes.length, "item")}.${changes.length ? " “Undo”, under “Label”, takes that back." : ""}`);
    search();
    publish();
  };
  byId("review-dialog").showModal();
}

/** `read` takes the chosen file, and gives {text, offers}. An offer is {id, answer, is_stale}. */
export function onFile(button, input, read, options) {
  button.onclick = () => input.click();
  input.onchange = async () => {
    const [file] = input.files;
    if (!file) return;
    tell(`Reading ${file.name}…`);
    try {
      const { text, offers } = await read(file);
      tell(`${text} None of your labels was changed.`);
      if (offers.length) review(text, offers, options);
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      tell(`${error.message}\nNone of your labels was changed.`, "bad");
    }
    input.value = "";
  };
}

export function open(wish) {
  if (!byId("filter").length) {
    const labels = state.labels.map((label) => [`label:${label}`, `Labelled ${label}`]);
    if (state.takes_several) labels.push(["label:", "None of these"]);
    byId("filter").append(...[...Object.entries(KINDS), ...labels].map(([value, words]) => make("option", { value }, words)));
  }
  if (wish === "search") byId("query").focus();
  show("brought", false);
  search();
}

export function update() {
  if (listed !== labelling.items) search();
}

byId("query").oninput = byId("filter").onchange = search;
