// One annotator's way through their items: what comes next, how far they are, search and undo.
// A "place" is an index into `items`. An answer is {kind, labels}, and its kind is "label", "unsure" or "skipped".
// A "change" is [id, answer], where null takes the answer back.

/** The kind of an item that has no answer yet. */
export const LEFT = "left";

export let items = [];
export let answers = new Map();
export let guidelines = "";
export const counts = { total: 0, label: 0, unsure: 0, skipped: 0, left: 0 };
let places = new Map();
let searchable = null;
let undoSteps = [];
let save = null;

export const isSame = (one, other) => JSON.stringify(one ?? null) === JSON.stringify(other ?? null);
export const placeOf = (id) => places.get(id) ?? null;
export const answerAt = (place) => answers.get(items[place].id) ?? null;
export const isAnswered = (id) => (answers.get(id)?.kind ?? "skipped") !== "skipped";
export const isLoaded = () => items.length === counts.total;
export const canUndo = () => undoSteps.length > 0;
export const openLeft = () => items.filter((item) => item.is_open && !isAnswered(item.id)).length;
const kindOf = (id) => answers.get(id)?.kind ?? LEFT;

/** `write` stores changes, and resolves once they would outlast a crash. */
export function storeWith(write) {
  save = write;
}

function recount(total) {
  Object.assign(counts, { total, label: 0, unsure: 0, skipped: 0, left: total - items.length });
  for (const item of items) counts[kindOf(item.id)] += 1;
}

/** `total` is more than there are items while the rest are on their way. */
export function setItems(news) {
  ({ items, guidelines } = news);
  places = new Map(items.map((item, place) => [item.id, place]));
  searchable = null;
  undoSteps = undoSteps.filter((step) => step.every(([id]) => places.has(id)));
  recount(news.total ?? items.length);
}

/** Takes what the store holds. Undo must not take back what another tab has answered since. */
export function setAnswers(entries) {
  const former = answers;
  answers = new Map(entries);
  undoSteps = undoSteps.filter((step) => step.every(([id]) => isSame(answers.get(id), former.get(id))));
  recount(counts.total);
}

/** The first place of this kind from `start` on, or null. */
export function first(kind, start = 0) {
  for (let place = start; place < items.length; place++) if (kindOf(items[place].id) === kind) return place;
  return null;
}

async function write(changes, options) {
  await save(changes, options);
  for (const [id, answer] of changes) {
    counts[kindOf(id)] -= places.has(id);
    if (answer) answers.set(id, answer);
    else answers.delete(id);
    counts[kindOf(id)] += places.has(id);
  }
}

/** Stores the changes, as one step for undo. */
export async function record(changes, options) {
  const before = changes.map(([id]) => [id, answers.get(id) ?? null]);
  await write(changes, options);
  undoSteps.push(before);
}

/** Returns the place to show next. Someone who revisits skipped items stays among them. A skip erases no answer. */
export async function answer(id, given) {
  const wasSkipped = kindOf(id) === "skipped";
  if (given.kind !== "skipped" || !answers.has(id)) await record([[id, given]]);
  const place = placeOf(id) ?? 0;
  return first(LEFT, place) ?? first(LEFT) ?? (wasSkipped ? first("skipped", place + 1) : null);
}

/** Returns the changes that it made. */
export async function undo() {
  const step = undoSteps.at(-1);
  await write(step);
  undoSteps = undoSteps.filter((each) => each !== step);
  return step;
}

export function forgetUndo() {
  undoSteps = [];
}

/** Upper case makes "ß" equal to "ss", and both Greek sigmas equal. */
const folded = (text) => text.normalize("NFKC").toUpperCase();

/** `show` is "all", "open", a kind, or "label:" and a label. With no label after it, it is "None of these". */
function fits(item, show) {
  if (!show.startsWith("label:")) return show === "all" || show === kindOf(item.id) || (show === "open" && item.is_open);
  const labels = kindOf(item.id) === "label" ? answers.get(item.id).labels : null;
  return labels && (labels.length ? labels : [""]).includes(show.slice("label:".length));
}

/** The places whose text has all the words. */
export function search(query, show) {
  const words = folded(query).split(/\s+/).filter(Boolean);
  if (words.length) searchable ??= items.map((item) => folded(item.parts.map((part) => part.text.join("")).join(" ")));
  return [...items.keys()].filter((place) => fits(items[place], show) && words.every((word) => searchable[place].includes(word)));
}
