// How an item and an answer look, in the labelling view and in the lists.
import { make, number } from "./dom.js";

export const labelsText = (labels) => labels.join(", ") || "None of these";
export const answerText = (answer) => ({ unsure: "Unsure", skipped: "Skipped" })[answer.kind] ?? labelsText(answer.labels);

function text([before, marked, after]) {
  return make("p", { className: "text", dir: "auto" }, before, ...(marked ? [make("mark", {}, marked), after] : []));
}

const isWarning = ([name]) => /warning/i.test(name);

function extra([name, value]) {
  return make("p", { className: "extra" }, make("bdi", {}, name.replaceAll("_", " ")), ": ", make("bdi", {}, value));
}

/** The operator's other columns. A content warning is of use only if it shows while the rest is blurred. */
export const warningsOf = (item) => item.extras.filter(isWarning).map(extra);
export const contentOf = (item) => [...inputOf(item), ...item.extras.filter((each) => !isWarning(each)).map(extra)];

function inputOf(item) {
  if (item.image) return [make("img", { src: item.image, alt: `The image of item ${item.position}` })];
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

export function row(item, isBlurred, ...tags) {
  const content = item.image ? [make("img", { src: item.image, alt: "Image", loading: "lazy" })] : item.parts.map((part) => text(part.text));
  const excerpt = make("div", { className: "excerpt" }, ...content);
  veil(excerpt, isBlurred);
  const position = make("span", { className: "number" }, number(item.position));
  return make("li", {}, make("a", { href: `#label/${item.position}` }, position, excerpt, ...tags));
}
