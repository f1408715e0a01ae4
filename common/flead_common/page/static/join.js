// The page under `flead join`. Its store is the journal on disk, which the annotator's own process serves.
import { all, byId, download } from "./dom.js";
import * as labelling from "./labelling.js";
import { onFile } from "./labels.js";
import * as model from "./model.js";
import { start } from "./page.js";
import { Problem, report } from "./problems.js";
import { publish } from "./state.js";

const REFRESH_EVERY = 1000;
const STOPPED =
  "FLEAD is no longer running at this address, so this tab can save nothing more. Your earlier labels are safe. " +
  "To go on, type “flead join”, or use your shortcut.";
const CLOSED = { headline: "FLEAD is closed", detail: "You can close this tab. To come back, type “flead join”, or use your shortcut." };
/** The versions of the items and of the journal that the page holds. */
const held = { share: null, revision: null };
let isClosed = false;
let queue = Promise.resolve();

async function request(path, options) {
  const response = await fetch(path, options).catch(() => null);
  if (!response || response.status === 403) throw new Problem(STOPPED);
  if (!response.ok) throw new Problem(await response.text());
  if (byId("problem").textContent === STOPPED) report("");
  return response;
}

const get = async (path) => (await request(path)).json();
const upload = async (path, body) => (await request(path, { method: "POST", body })).json();
const post = (path, content = {}) => upload(path, JSON.stringify(content));

/** One exchange at a time, so that a slow reply cannot undo a later one. */
function inTurn(exchange) {
  const result = queue.then(exchange);
  queue = result.catch(() => {});
  return result;
}

async function take(news) {
  if (news.phase === "joined" && news.share !== held.share) {
    labelling.setItems(await get("items"));
    held.share = news.share;
  }
  if (news.phase === "joined" && news.revision !== held.revision) {
    const { answers, revision } = await get("answers");
    labelling.setAnswers(answers);
    held.revision = revision;
  }
  if (!isClosed) publish({ ...news, phase: news.phase === "left" ? "message" : news.phase, can_quit: true });
}

const refresh = () => inTurn(async () => isClosed || take(await get("state")));
const change = (path, content) => inTurn(async () => take(await post(path, content)));

function record(changes, options) {
  return inTurn(async () => {
    const { before, revision, is_finished } = await post("answers", { changes, ...options });
    // Otherwise another tab has written, and the next refresh fetches its answers.
    if (before === held.revision) held.revision = revision;
    publish({ is_finished });
  });
}

async function makeShortcut() {
  byId("shortcut-made").textContent = `Made ${(await post("shortcut")).path}`;
}

async function consent(version) {
  await change("consent", { version });
  if (byId("wants-shortcut").checked) await makeShortcut();
}

async function quit() {
  await inTurn(async () => (isClosed = Boolean(await post("quit"))));
  report("");
  publish({ ...CLOSED, phase: "message", can_quit: false });
}

function keepFresh() {
  if (!isClosed) refresh().finally(() => setTimeout(keepFresh, REFRESH_EVERY));
}

start(
  {
    record,
    consent,
    remember: (preferences) => change("preferences", preferences),
    terms: () => get("terms"),
    sent: async () => (await get("sent")).entries,
    finish: () => change("finish"),
    leave: () => change("leave"),
    differences: () => get("differences"),
  },
  { model },
);
for (const link of all("[data-download]")) {
  // A plain link would replace the page with the error, if there were one.
  link.onclick = async (event) => {
    event.preventDefault();
    link.ariaBusy = "true";
    const path = link.getAttribute("href");
    download(path, await (await request(path).finally(() => (link.ariaBusy = "false"))).blob());
  };
}
onFile(byId("bring"), byId("sheet"), (file) => upload(`sheet?${new URLSearchParams({ name: file.name })}`, file), { is_from_a_sheet: true });
all("[data-quit]").forEach((button) => (button.onclick = quit));
byId("shortcut").onclick = makeShortcut;
byId("build").onclick = () => change("build");
addEventListener("focus", refresh);
keepFresh();
