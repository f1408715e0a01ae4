// How an item and an answer look, in the labelling view and in the lists.
import { make, number } from "./dom.js";
import { items } from "./labelling.js";
import { hashOf, state } from "./state.js";

const EXCERPT = 240;
const HANDLE_OR_ADDRESS = /(@\w+|https?:\/\/\S+|\b(?:RT|URL)\b)/;
const RIGHT_TO_LEFT = /[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}\p{sc=Adlam}]/u;

export const labelsText = (labels) => labels.join(", ") || "None of these";
export const answerText = (answer) => ({ unsure: "Unsure", skipped: "Skipped" })[answer.kind] ?? labelsText(answer.labels);

/** By most of its words. A browser goes by the first letter, which in a post is often that of "@user". */
function isRightToLeft(words) {
  const own = words.replace(new RegExp(HANDLE_OR_ADDRESS, "g"), " ").match(/[\p{L}\p{M}]+/gu) ?? [];
  const surplus = 2 * own.filter((word) => RIGHT_TO_LEFT.test(word)).length - own.length;
  return surplus ? surplus > 0 : RIGHT_TO_LEFT.test(own[0] ?? "");
}

/** In a text that runs from the right, "@user" would otherwise read "user@". */
const isolated = (words) => words.split(HANDLE_OR_ADDRESS).map((piece, at) => (at % 2 ? make("bdi", { dir: "ltr" }, piece) : piece));

function text([before, marked = "", after = ""]) {
  const dir = isRightToLeft(before + marked + after) ? "rtl" : "ltr";
  const rest = marked ? [make("mark", {}, marked), ...isolated(after)] : [];
  return make("p", { className: "text", dir }, ...isolated(before), ...rest);
}

function excerpt([before, marked, after]) {
  const cut = (words) => (words.length > EXCERPT ? `${words.slice(0, EXCERPT)}…` : words);
  if (!marked) return [cut(before)];
  return [before.length > EXCERPT ? `…${before.slice(-EXCERPT)}` : before, marked, cut(after)];
}

const isWarning = ([name]) => /warning/i.test(name);

function extra([name, value]) {
  return make("p", { className: "extra" }, make("bdi", {}, name.replaceAll("_", " ")), ": ", make("bdi", {}, value));
}

/** The operator's other columns. A content warning is of use only if it shows while the rest is blurred. */
export const warningsOf = (item) => item.extras.filter(isWarning).map(extra);
export const contentOf = (item) => [...inputOf(item), ...item.extras.filter((each) => !isWarning(each)).map(extra)];

/** Only `flead join` shows images, since a study of images cannot take one visit. */
const imageOf = (item) => make("img", { loading: "lazy", src: `image?item=${item.id}`, alt: "The item's image" });

function inputOf(item) {
  if (item.is_image) return [imageOf(item)];
  return item.parts.map((part) =>
    part.name ? make("div", { className: "part" }, make("h3", {}, part.name), text(part.text)) : text(part.text),
  );
}

/** What is blurred is kept from a screen reader too. */
export function veil(element, isBlurred) {
  element.classList.toggle("blurred", isBlurred);
  element.ariaHidden = String(isBlurred);
}

export function tag(words, kind = "") {
  return make("bdi", { className: `tag ${kind}` }, words);
}

/** An item's number and the start of its text. */
export function summaryOf(place) {
  const item = items[place];
  const content = item.is_image ? [imageOf(item)] : item.parts.map((part) => text(excerpt(part.text)));
  const shown = make("div", { className: "excerpt" }, ...content);
  veil(shown, state.preferences.blur);
  return [make("span", { className: "number" }, number(place + 1)), shown];
}

export function row(place, ...tags) {
  return make("li", {}, make("a", { href: hashOf(`label/${place + 1}`) }, ...summaryOf(place), ...tags));
}
