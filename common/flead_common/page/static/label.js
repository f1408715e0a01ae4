// One item at a time. The next shows only once the server has said that the answer is on disk.
import * as choices from "./choices.js";
import { allow, byId, counted, number, setText, show } from "./dom.js";
import { answerText, contentOf, veil, warningsOf } from "./items.js";
import { get, post, report } from "./requests.js";
import { refresh, state } from "./state.js";

let item = null;
let counts = null;
let shareShown = null;
let isBusy = false;
let isRevealed = false;

/** The guidelines then lie above the item, so they are open only until labelling begins. */
const isNarrow = () => getComputedStyle(byId("label-view")).flexDirection === "column";

/** Keys that are pressed while an answer is on its way are dropped, since they would label an unseen item. */
async function turn(ask, said = "") {
  if (isBusy) return;
  isBusy = true;
  byId("desk").ariaBusy = "true";
  try {
    const reply = await ask();
    report("");
    setText(byId("saved"), said);
    draw(reply);
  } finally {
    isBusy = false;
    byId("desk").ariaBusy = "false";
  }
}

const save = (kind, labels) => post("answer", { item: item.id, kind, labels });
const savedText = (kind, labels) => `Item ${number(item.position)} saved: ${answerText({ kind, labels })}`;

function answer(kind, labels = []) {
  if (!item) return;
  if (isNarrow()) byId("guide").open = false;
  turn(() => save(kind, labels), savedText(kind, labels));
}

const goTo = (query) => turn(() => get("item", query));

/** Whoever ticks boxes and presses Next takes them to be saved. */
function step(query) {
  const ticks = item && choices.unsaved();
  if (ticks) turn(() => save("label", ticks).then(() => get("item", query)), savedText("label", ticks));
  else goTo(query);
}

function drawVeil() {
  const isBlurred = state.preferences.blur && !isRevealed;
  veil(byId("content"), isBlurred);
  show("reveal", isBlurred);
}

function drawItem() {
  byId("position").textContent = `Item ${number(item.position)} of ${number(counts.total)}`;
  byId("given").textContent = item.answer ? `Your answer: ${answerText(item.answer)}` : "";
  show("given", item.answer);
  show("open-tag", item.is_open);
  show("open-note", item.is_open);
  drawVeil();
  byId("warning").replaceChildren(...warningsOf(item));
  byId("content").replaceChildren(...contentOf(item));
}

function drawEnd() {
  const skipped = counts.skipped ? `You skipped ${counted(counts.skipped, "item")}. ` : "";
  const work = state.one_visit ? "sends one sum of the answers that it has not sent yet" : "trains on your labels and sends the update";
  const invitation = `${skipped}When you say that you have finished, your computer ${work}.`;
  setText(byId("end-title"), state.is_finished ? state.headline : "You have seen every item");
  setText(byId("end-text"), state.is_finished ? state.detail : invitation);
  show("end-finish", !state.is_finished);
  show("end-skipped", counts.skipped && (state.one_visit || !state.has_model));
  show("end-model", state.has_model);
}

function drawLate() {
  const after = state.one_visit
    ? "Changing an answer that was sent does not send it again. If you answer a skipped item, say again that you have finished."
    : "A change does not alter an update that was sent, but counts in any later round.";
  setText(byId("late"), `You have finished. ${after}`);
  show("late", item && state.is_finished);
}

function drawCounts() {
  const answered = counts.total - counts.left;
  const others = ["unsure", "skipped"].filter((kind) => counts[kind]).map((kind) => `${number(counts[kind])} ${kind}`);
  Object.assign(byId("progress"), { max: counts.total || 1, value: answered });
  setText(byId("counts"), counts.total ? [`${number(answered)} of ${number(counts.total)} done`, ...others].join(" · ") : "");
}

function draw(reply) {
  if (reply.item?.id !== item?.id) isRevealed = false;
  // Ticks that are not saved yet outlast a redrawing of their item.
  if (JSON.stringify(reply.item) !== JSON.stringify(item)) choices.mark(reply.item?.answer);
  ({ item, counts } = reply);
  show("waiting", !counts.total);
  show("tools", counts.total);
  show("work", item);
  drawLate();
  show("end", counts.total && !item);
  allow("unsure", item);
  allow("skip", item);
  allow("undo", reply.can_undo);
  allow("back", item?.position !== 1);
  allow("forward", item);
  drawCounts();
  if (item) drawItem();
  else drawEnd();
  if (byId("label-view").hidden) return;
  history.replaceState(null, "", item?.answer ? `#label/${item.position}` : "#label");
  scrollTo(0, 0);
  if (!item && counts.total) {
    byId("end-title").focus();
    refresh();
  } else if (document.activeElement === document.body || document.activeElement.closest("[hidden]")) {
    byId("item").focus({ preventScroll: true });
  }
}

async function drawGuidelines() {
  const { html } = await get("guidelines");
  // The server made this from Markdown, with raw HTML, links and images switched off.
  byId("guidelines").innerHTML = html;
  show("guide", html);
}

export async function open(position) {
  if (!byId("choices").firstChild) {
    choices.build((labels) => answer("label", labels));
    byId("guide").open = !isNarrow() || state.counts.left === state.counts.total;
  }
  await goTo(position ? { position } : {});
}

/** New items, and what another tab has done, show without a reload. */
export function update() {
  if (shareShown !== state.share) {
    shareShown = state.share;
    drawGuidelines();
  }
  if (!counts || isBusy) return;
  drawLate();
  if (item) drawVeil();
  else drawEnd();
  if (state.counts.total !== counts.total || (!item && state.counts.left)) goTo({ id: item?.id ?? "" });
}

// Coming back from another tab, where this item may have been answered.
addEventListener("focus", async () => {
  const shown = item;
  if (!shown || byId("label-view").hidden) return;
  const reply = await get("item", { id: shown.id });
  if (item === shown && !isBusy && JSON.stringify([reply.item, reply.counts]) !== JSON.stringify([item, counts])) draw(reply);
});

byId("unsure").onclick = () => answer("unsure");
byId("skip").onclick = () => answer("skipped");
byId("undo").onclick = () => byId("undo").ariaDisabled === "true" || turn(() => post("undo"), "Undone");
byId("back").onclick = () => step({ position: item ? Math.max(item.position - 1, 1) : counts.total });
byId("forward").onclick = () => item && step(item.position < counts.total ? { position: item.position + 1 } : {});
byId("end-skipped").onclick = () => goTo({ skipped: 1 });
byId("reveal").onclick = () => {
  isRevealed = true;
  drawVeil();
  byId("item").focus();
};
