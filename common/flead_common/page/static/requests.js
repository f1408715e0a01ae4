import { byId, setText, show } from "./dom.js";

const STOPPED =
  "FLEAD is no longer running at this address, so this tab can save nothing more. Your earlier labels are safe. " +
  "To go on, type “flead join”, or use your shortcut.";

/** A failure whose message is for the annotator. */
export class Problem extends Error {}

async function request(path, options) {
  const response = await fetch(path, options).catch(() => null);
  if (!response || response.status === 403) throw new Problem(STOPPED);
  if (!response.ok) throw new Problem(await response.text());
  if (byId("problem").textContent === STOPPED) report("");
  return response;
}

export const get = async (path, query = {}) => (await request(`${path}?${new URLSearchParams(query)}`)).json();
export const upload = async (path, body) => (await request(path, { method: "POST", body })).json();
export const post = (path, content = {}) => upload(path, JSON.stringify(content));

/** A plain link would replace the page with the error, if there were one. */
export async function download(path) {
  const href = URL.createObjectURL(await (await request(path)).blob());
  Object.assign(document.createElement("a"), { href, download: path }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function report(text) {
  setText(byId("problem"), text);
  show("problem", text);
}

addEventListener("unhandledrejection", (event) => {
  if (event.reason instanceof Problem) {
    event.preventDefault();
    report(event.reason.message);
  }
});
