// How good the model is, how much annotators agree, and the curve's values as a table.

import { html, show } from "./dom.js";

const MOST_CLASSES = 12;
const MOST_ROUNDS = 200;
export const percent = (digits) => (value) => `${(100 * value).toFixed(digits)}%`;
export const decimal = (digits) => (value) => value?.toFixed(digits) ?? "–";
const score = decimal(3);
const note = (text) => html("p", { class: "note" }, text);

function facts(...pairs) {
  const known = pairs.filter(([, value]) => value !== "–");
  return html("dl", {}, ...known.map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value))));
}

function table(head, rows) {
  const line = ([first, ...rest]) =>
    html("tr", {}, html("th", { scope: "row" }, first), ...rest.map((cell) => html("td", {}, cell)));
  const names = head.map((name) => html("th", { scope: "col" }, name));
  return html("table", {}, html("thead", {}, html("tr", {}, ...names)), html("tbody", {}, ...rows.map(line)));
}

function recalls({ recall, labels_by_class: given, mean_rating_given: rating }, labels) {
  const shown = labels.filter((label) => Object.hasOwn(recall, label)).map((label) => [label, recall[label]]);
  // A scale keeps its order, if all of it fits.
  if (rating === null || shown.length > MOST_CLASSES) shown.sort(([, a], [, b]) => (a ?? 2) - (b ?? 2));
  const rows = shown.slice(0, MOST_CLASSES).map(([label, share]) => {
    const bar = share !== null && html("progress", { value: share, "aria-hidden": true });
    return [html("bdi", {}, label), given[label], html("span", { class: "bar" }, bar, score(share))];
  });
  const more = shown.length - rows.length;
  return rows.length ? [table(["Label", "Times given", "Recall"], rows), more > 0 && note(`and ${more} more, none lower`)] : [];
}

export function drawQuality({ quality, labels, quality_notes: notes, best_round: best, best_because: why, one_visit: visit }) {
  document.getElementById("verdict").hidden = !best;
  show("export", best && !visit && `'flead export' writes round ${best}: ${why}.`);
  if (!quality) return show("quality", note("It has no held-out scores."));
  const figures = facts(
    [visit ? "Estimated cross-entropy" : `Cross-entropy of round ${quality.round}`, score(quality.cross_entropy)],
    ["Guessing the label frequencies", score(quality.baseline_cross_entropy)],
    ["Macro-F1", score(quality.macro_f1)],
    ["Micro-F1", score(quality.micro_f1)],
    ["Mean rating that it chose", decimal(2)(quality.mean_rating_chosen)],
    ["Annotators' mean rating", decimal(2)(quality.mean_rating_given)],
  );
  show("quality", html("div", {}, figures, ...notes.map(note)), html("div", {}, ...recalls(quality, labels)));
}

const interval = (report) => report.alpha_interval?.map(decimal(2)).join(" to ") ?? "–";

export function drawAgreement({ agreement, agreements, one_visit: visit }) {
  document.getElementById("sample").hidden = !agreement;
  if (!agreement) return;
  const { model } = agreement;
  const votes = (item) =>
    [...Object.entries(item.votes), ["unsure", item.unsure]]
      .filter(([, count]) => count)
      .map(([label, count]) => html("span", { class: "vote" }, html("bdi", {}, label), ` ${count}`));
  const row = (item) => [html("bdi", {}, item.text), html("span", {}, ...votes(item))];
  const contested = agreements
    .filter((each) => each.contested.length)
    .map((each) => table([`Most contested${agreements.length > 1 ? ` in batch ${each.batch}` : ""}`, "Votes"], each.contested.map(row)))
    .reverse();
  const figures = facts(
    [`Krippendorff's alpha, on ${agreement.items} items${agreement.batch > 1 ? ` of batch ${agreement.batch}` : ""}`, agreement.krippendorff_alpha?.toFixed(3) ?? "undefined"],
    ["Its 95% interval", interval(agreement)],
    ["Unsure", percent(0)(agreement.unsure_share)],
    ["Items left out for a blank", agreement.left_blank || "–"],
  );
  const scores =
    model &&
    facts(
      [visit ? "The model's cross-entropy" : `Cross-entropy of round ${model.round}`, score(model.cross_entropy)],
      ["Guessing the label frequencies", score(model.baseline_cross_entropy)],
      ["Macro-F1", score(model.macro_f1)],
    );
  const alphas = Object.entries(agreement.alpha_by_label ?? {}).map(([label, alpha]) => [html("bdi", {}, label), score(alpha)]);
  const batches = agreements.map((each) => [each.batch, each.items, score(each.krippendorff_alpha), interval(each)]);
  const byBatch = batches.length > 1 && table(["Batch", "Items", "Alpha", "95% interval"], batches);
  show("agreement", html("div", {}, figures, scores, byBatch, alphas.length > 0 && table(["Label", "Alpha"], alphas)), contested.length > 0 && html("div", {}, ...contested));
}

export function drawValues({ curve, shaped_by: sizes, one_visit: visit }) {
  const rounds = new Map();
  for (const point of curve) rounds.set(point.round, { point });
  for (const size of sizes) rounds.set(size.round, { ...rounds.get(size.round), size });
  const rows = [...rounds].sort(([a], [b]) => a - b).slice(-MOST_ROUNDS).map(([round, { point, size }]) => [
    round,
    size ? `${size.annotators}${size.asked > size.annotators ? ` of ${size.asked}` : ""}` : "–",
    point ? `${point.labels}${point.same_labels || point === curve[0] ? "" : " (changed)"}` : "–",
    ...[point?.cross_entropy, point?.baseline_cross_entropy, point?.macro_f1].map(score),
    point ? percent(1)(point.accuracy) : "–",
  ]);
  document.getElementById("rounds").hidden = !rows.length || Boolean(visit);
  const head = ["Round", "Shaped by", "Labels", "Cross-entropy", "Guessing", "Macro-F1", "Accuracy"];
  show("values", table(head, rows), rounds.size > rows.length && note("'flead status --json' has the earlier rounds."));
}
