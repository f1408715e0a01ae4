// One item at a time. The next shows only once the store has the answer.
import * as choices from "./choices.js";
import { allow, byId, counted, number, setText, show } from "./dom.js";
import { answerText, contentOf, veil, warningsOf } from "./items.js";
import { clearTyped } from "./keys.js";
import * as labelling from "./labelling.js";
import { report } from "./problems.js";
import { hashOf, publish, state } from "./state.js";

const { counts, LEFT } = labelling;
/** Milliseconds after a click or a tap in which another cannot be meant for the next item. */
const SETTLING = 300;
/** The item on show, or null for the card that ends the work. */
let item = null;
let wasClosed = false;
let isBusy = false;
let isRevealed = false;
const drawn = {};

const place = () => labelling.placeOf(item.id);
const next = () => (state.closed || state.is_finished ? null : labelling.first(LEFT));

/** The guidelines then lie above the item, so they are open only until labelling begins. */
const isNarrow = () => getComputedStyle(byId("label-view")).flexDirection === "column";

/** Runs `act`, which gives the place to show. Keys are dropped meanwhile, since they would label an unseen item. */
async function turn(act) {
  if (isBusy) return;
  isBusy = true;
  byId("desk").ariaBusy = "true";
  try {
    goTo(await act());
    report("");
  } finally {
    isBusy = false;
    byId("desk").ariaBusy = "false";
    publish();
  }
}

function sayAnswer(at) {
  const given = labelling.answerAt(at);
  setText(byId("saved"), `Item ${number(at + 1)} ${given ? `saved: ${answerText(given)}` : "has no answer now"}`);
}

function answer(kind, labels = []) {
  if (!item) return;
  if (isNarrow()) byId("guide").open = false;
  const at = place();
  turn(() => labelling.answer(item.id, { kind, labels }).then((following) => (sayAnswer(at), following)));
}

/** Whoever changes the ticks and moves on takes that to be saved. With none left, the item has no answer. */
function step(destination) {
  turn(async () => {
    const ticks = item && choices.unsaved();
    if (ticks) {
      await labelling.record([[item.id, ticks.length ? { kind: "label", labels: ticks } : null]]);
      sayAnswer(place());
    }
    return destination();
  });
}

async function undo() {
  const changes = await labelling.undo();
  setText(byId("saved"), `Undone${changes.length > 1 ? `, for ${counted(changes.length, "item")}` : ""}`);
  return labelling.placeOf(changes[0][0]);
}

/** Whether `value` differs from what was last drawn under `name`. Ticks, a selection and a scroll outlast the rest. */
function hasChanged(name, ...value) {
  const isNew = !labelling.isSame(drawn[name], value);
  drawn[name] = value;
  return isNew;
}

function drawItem() {
  const given = labelling.answerAt(place());
  const isBlurred = state.preferences.blur && !isRevealed;
  setText(byId("position"), `Item ${number(place() + 1)} of ${number(counts.total)}`);
  setText(byId("given"), given ? `Your answer: ${answerText(given)}` : "");
  show("given", given);
  show("open-tag", item.is_open);
  show("open-note", item.is_open);
  veil(byId("content"), isBlurred);
  show("reveal", isBlurred);
  if (hasChanged("answer", item.id, given)) choices.mark(given);
  if (hasChanged("item", item.id)) {
    byId("warning").replaceChildren(...warningsOf(item));
    byId("content").replaceChildren(...contentOf(item));
    byId("item").scrollTop = 0;
  }
}

function drawEnd() {
  const skipped = counts.skipped ? `You skipped ${counted(counts.skipped, "item")}. ` : "";
  const work = state.one_visit ? "sends one sum of the answers that it has not sent yet" : "trains on your labels and sends the update";
  const invitation = `${skipped}When you say that you have finished, your computer ${work}.`;
  const isOver = state.is_finished || state.closed;
  setText(byId("end-title"), isOver ? state.headline : "You have seen every item");
  setText(byId("end-text"), isOver ? state.detail : invitation);
  show("end-finish", !isOver);
  show("end-anyway", state.closed && state.one_visit);
  show("end-skipped", counts.skipped && (state.one_visit || !state.closed));
  show("end-model", state.has_model);
  show("end-labels", labelling.answers.size);
}

function drawLate() {
  const after = state.one_visit
    ? "Changing an answer that was sent does not send it again. If you answer a skipped item, say again that you have finished."
    : "A change does not alter an update that was sent, but counts in any later round.";
  setText(byId("late"), state.caution || (state.closed ? `The study is finished. ${state.closed}` : `You have finished. ${after}`));
  show("late", item && (state.caution || state.is_finished || state.closed));
}

function drawCounts() {
  const answered = counts.total - counts.left;
  const others = ["unsure", "skipped"].filter((kind) => counts[kind]).map((kind) => `${number(counts[kind])} ${kind}`);
  Object.assign(byId("progress"), { max: counts.total || 1, value: answered });
  setText(byId("counts"), counts.total ? [`${number(answered)} of ${number(counts.total)} done`, ...others].join(" · ") : "");
}

function draw() {
  const isWaiting = !item && !(counts.total && labelling.isLoaded());
  show("waiting", isWaiting);
  show("tools", !isWaiting);
  show("work", item);
  show("end", !item && !isWaiting);
  allow("unsure", item);
  allow("skip", item);
  allow("undo", labelling.canUndo());
  allow("back", !item || place() > 0);
  allow("forward", item);
  drawLate();
  drawCounts();
  if (item) drawItem();
  else drawEnd();
  if (hasChanged("guidelines", labelling.guidelines)) {
    // The server made this from Markdown, with raw HTML, links and images switched off.
    byId("guidelines").innerHTML = labelling.guidelines;
    show("guide", labelling.guidelines);
    byId("guide").open = !isNarrow() || !labelling.answers.size;
  }
}

function goTo(destination) {
  const following = labelling.items[destination] ?? null;
  if (following?.id !== item?.id) isRevealed = false;
  item = following;
  clearTyped();
  draw();
  if (byId("label-view").hidden) return;
  const hash = hashOf(item && labelling.answerAt(place()) ? `label/${place() + 1}` : "label");
  if (hash !== location.hash) history.replaceState(null, "", hash);
  scrollTo(0, 0);
  if (!byId("end").hidden) byId("end-title").focus();
  else if (document.activeElement === document.body || document.activeElement.closest("[hidden]")) {
    byId("item").focus({ preventScroll: true });
  }
}

export function open(position) {
  if (!byId("choices").firstChild) choices.build((labels) => answer("label", labels));
  goTo(labelling.items[position - 1] ? position - 1 : next());
  byId("desk").ariaBusy = "false";
}

/** New items, and what another tab has done, show without a reload. */
export function update() {
  if (isBusy) return;
  const hasClosed = state.closed && !wasClosed;
  wasClosed = state.closed;
  if (item ? place() === null || hasClosed : next() !== null) goTo(next());
  else draw();
}

// The second half of a double click or a double tap would land on the next item, and so would Space after a click.
addEventListener(
  "click",
  (event) => {
    if (!event.detail || !event.target.closest("#answers button, #unsure, #skip, #end button, #agree")) return;
    if (event.detail > 1) event.stopPropagation();
    byId("item").focus({ preventScroll: true });
    byId("desk").classList.add("settling");
    setTimeout(() => byId("desk").classList.remove("settling"), SETTLING);
  },
  { capture: true },
);

byId("unsure").onclick = () => answer("unsure");
byId("skip").onclick = () => answer("skipped");
byId("undo").onclick = () => labelling.canUndo() && turn(undo);
byId("back").onclick = () => step(() => (item ? Math.max(place() - 1, 0) : labelling.items.length - 1));
byId("forward").onclick = () => item && step(() => (place() + 1 < labelling.items.length ? place() + 1 : next()));
byId("end-skipped").onclick = () => goTo(labelling.first("skipped"));
byId("end-anyway").onclick = () => goTo(labelling.first(LEFT));
byId("reveal").onclick = () => {
  isRevealed = true;
  draw();
  byId("item").focus();
};
