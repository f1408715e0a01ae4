// Chooses the view, and draws what all views share.
import { all, byId, setText, show } from "./dom.js";
import { listenForKeys } from "./keys.js";
import * as label from "./label.js";
import * as labels from "./labels.js";
import * as model from "./model.js";
import * as part from "./part.js";
import { download, post, report } from "./requests.js";
import { change, onChange, refresh, state } from "./state.js";

const VIEWS = { label, labels, part, model };
const REFRESH_EVERY = 1000;
let view = null;
let isClosed = false;

function wanted() {
  if (isClosed) return ["closed"];
  if (state.phase !== "joined") return [state.phase];
  const [name, detail] = location.hash.slice(1).split("/");
  return Object.hasOwn(VIEWS, name) && (name !== "model" || state.has_model) ? [name, detail] : ["label"];
}

function route() {
  const [name, detail] = wanted();
  view = name;
  all("main > section").forEach((section) => (section.hidden = section.id !== `${name}-view`));
  all("nav a").forEach((link) => (link.ariaCurrent = link.hash === `#${name}` ? "page" : null));
  all("nav, footer").forEach((element) => (element.hidden = !(name in VIEWS)));
  document.querySelector(`#${name}-view h1`).focus();
  VIEWS[name]?.open?.(detail);
  draw();
}

function draw() {
  if (wanted()[0] !== view) return route();
  all("[data-show]").forEach((element) => setText(element, state[element.dataset.show]));
  all("[data-preference]").forEach((box) => (box.checked = state.preferences[box.dataset.preference]));
  document.body.classList.toggle("keys", state.preferences.keys);
  document.title = `${view in VIEWS ? state.headline : document.querySelector(`#${view}-view h1`).textContent} · FLEAD`;
  document.querySelector("nav [href='#model']").hidden = !state.has_model;
  byId("standing").className = state.tone;
  setText(byId("activity"), state.activity);
  show("activity-progress", state.progress !== null);
  byId("activity-progress").value = state.progress ?? 0;
  VIEWS[view]?.update?.();
}

function keepFresh() {
  if (!isClosed) refresh().finally(() => setTimeout(keepFresh, REFRESH_EVERY));
}

async function quit() {
  await post("quit");
  isClosed = true;
  report("");
  route();
}

for (const box of all("[data-preference]")) {
  box.onchange = () => {
    state.preferences[box.dataset.preference] = box.checked;
    change("preferences", state.preferences);
  };
}
for (const link of all("[data-download]")) {
  link.onclick = (event) => {
    event.preventDefault();
    link.ariaBusy = "true";
    download(link.getAttribute("href")).finally(() => (link.ariaBusy = "false"));
  };
}
all("[data-quit]").forEach((button) => (button.onclick = quit));
addEventListener("hashchange", route);
listenForKeys(() => (location.hash === "#labels/search" ? route() : (location.hash = "#labels/search")));
onChange(draw);
part.drawTerms();
keepFresh();
