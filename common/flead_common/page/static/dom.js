export const byId = (id) => document.getElementById(id);
export const all = (selector) => [...document.querySelectorAll(selector)];

/** Strings among the children become text, never markup. */
export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** A screen reader reads a live region again whenever it is written, so only a change is written. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export function show(id, isShown) {
  byId(id).hidden = !isShown;
}

/** Unlike `disabled`, this keeps the keyboard's focus where it is. */
export function allow(id, isAllowed) {
  byId(id).setAttribute("aria-disabled", String(!isAllowed));
}

export const number = (count) => count.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export function download(name, blob) {
  const href = URL.createObjectURL(blob);
  make("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

const LISTED_AT_ONCE = 50;

/** Fills a list with the first entries, and with more at each press of its button. */
export function drawPaged(list, more, entries, draw) {
  const extend = () => {
    const rows = entries.slice(list.children.length, list.children.length + LISTED_AT_ONCE).map(draw);
    list.append(...rows);
    more.hidden = list.children.length === entries.length;
    return rows;
  };
  list.replaceChildren();
  extend();
  more.onclick = () => extend()[0].querySelector("a, input").focus();
}
