// Chooses the view, and draws what all views share.
import { all, byId, setText, show } from "./dom.js";
import { listenForKeys } from "./keys.js";
import * as label from "./label.js";
import { storeWith } from "./labelling.js";
import * as labels from "./labels.js";
import * as part from "./part.js";
import { hashOf, navigate, onChange, publish, state, store } from "./state.js";

const views = { label, labels, part };
let view = null;

function wanted() {
  if (state.phase !== "joined") return [state.phase];
  const [name, detail] = location.hash.slice(hashOf("").length).split("/");
  return Object.hasOwn(views, name) && (name !== "model" || state.has_model) ? [name, detail] : ["label"];
}

function route() {
  const [name, detail] = wanted();
  view = name;
  all("main > section").forEach((section) => (section.hidden = section.id !== `${name}-view`));
  all("[data-view]").forEach((link) => (link.href = hashOf(link.dataset.view)));
  all("nav a").forEach((link) => (link.ariaCurrent = link.dataset.view === name ? "page" : null));
  all("nav, footer").forEach((element) => (element.hidden = !(name in views)));
  document.querySelector(`#${name}-view h1`).focus();
  if (name === "consent" || name === "part") part.drawTerms();
  views[name]?.open?.(detail);
  draw();
}

function draw() {
  if (!state.phase) return;
  if (wanted()[0] !== view) return route();
  all("[data-show]").forEach((element) => setText(element, state[element.dataset.show] ?? ""));
  all("[data-if]").forEach((element) => (element.hidden = !state[element.dataset.if]));
  all("[data-preference]").forEach((box) => (box.checked = state.preferences[box.dataset.preference]));
  document.body.classList.toggle("keys", state.preferences.keys);
  document.title = `${view === "consent" ? state.title : state.headline} · FLEAD`;
  byId("standing").className = state.tone;
  show("activity-progress", state.progress !== null);
  byId("activity-progress").value = state.progress ?? 0;
  views[view]?.update?.();
}

/** Starts the page on a store, as state.js describes it. It shows once the store has published a phase. */
export function start(ownStore, moreViews = {}) {
  Object.assign(store, ownStore);
  Object.assign(views, moreViews);
  storeWith(store.record);
  all(`[data-only]:not([data-only=${document.body.dataset.mode}])`).forEach((element) => element.remove());
  for (const box of all("[data-preference]")) {
    box.onchange = () => {
      publish({ preferences: { ...state.preferences, [box.dataset.preference]: box.checked } });
      store.remember(state.preferences);
    };
  }
  addEventListener("hashchange", () => state.phase && route());
  addEventListener("click", (event) => {
    const link = event.target.closest("a[href^='#']");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    navigate(link.hash);
  });
  listenForKeys(() => navigate(hashOf("labels/search")));
  onChange(draw);
}
