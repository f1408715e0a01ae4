// What the views show, and the store behind them. join.js and link.js each provide a store and fill in the state.

export const state = {
  title: "Before you begin",
  phase: null, // "consent", "joined", or "message", which shows only the headline and the detail
  preferences: { blur: false, keys: true },
  warnings: [],
  progress: null,
};

/**
 * record(changes, options)   Stores answers durably.
 * remember(preferences)      Stores those.
 * terms()                    The consent form.
 * sent()                     What was sent, newest first: a list of {time, text}.
 * consent(version), finish(), leave()
 * prefix                     What every view's address starts with, after the "#".
 */
export const store = { prefix: "" };

const listeners = [];

export const onChange = (listener) => listeners.push(listener);

export function publish(news = {}) {
  Object.assign(state, news);
  listeners.forEach((listener) => listener());
}

export const hashOf = (view) => `#${store.prefix}${view}`;

/** Shows a view before the next key is handled. A browser announces a new hash later, so that key would reach the old view. */
export function navigate(hash) {
  if (hash !== location.hash) history.pushState(null, "", hash);
  dispatchEvent(new Event("hashchange"));
}
