// The page behind a link. Its store is the browser's own, and the study's server gets only the masked upload.
// No request follows from an answer, so none shows how long an item took.
import { readBackup, saveBackup } from "./backup.js";
import { openDatabase } from "./database.js";
import { all, byId } from "./dom.js";
import * as labelling from "./labelling.js";
import { onFile } from "./labels.js";
import { start } from "./page.js";
import { Problem } from "./problems.js";
import * as standing from "./standing.js";
import { publish, state, store } from "./state.js";
import { send } from "./upload.js";

const REFRESH_EVERY = 60_000;
const RETRY_EVERY = 10_000;
const GIVE_UP_AFTER = 120_000;
const OFFLINE = "The study's server cannot be reached.";
const SKIPPED = { kind: "skipped", labels: [] };

// Crowd platforms append the worker's id after "&", after a second "?", or inside the fragment.
const inAddress = (pattern) => pattern.exec(location.href)?.[1] ?? null;
const tokenInAddress = () => inAddress(/^[^#]*#([\w-]{20,})(?![\w=-])/);
const signupKey = inAddress(/[?&]signup=([\w-]+)/);
const worker = inAddress(/[?&#](?:PROLIFIC_PID|workerId|worker)=[_-]*([^?&#]+)/)?.replace(/[^\w-]/g, "_").replace(/^[_-]+/, "").slice(0, 56) ?? null;
const signupName = `flead signup ${signupKey} ${worker}`;
const isPreview = location.href.includes("assignmentId=ASSIGNMENT_ID_NOT_AVAILABLE");

let token = tokenInAddress();
/** The server's last state for this person. Null before they have signed up. */
let server = null;
let form = null;
let database = null;
let otherTabs = null;
/** Null, or {isUnsent} once they have said that they have finished. */
let finished = null;
/** The parts that this browser has sent, or has from a backup, by their numbers. */
let ownParts = {};
let trouble = "";
/** The edition and the number of the items that are here, or on their way. */
let heldItems = null;

const isPassing = (error) => error instanceof Problem && [0, 429, 502, 503, 504].includes(error.status);

async function request(path, body, bearer = token) {
  const headers = { Authorization: `Bearer ${bearer}` };
  const options = { headers, signal: AbortSignal.timeout(GIVE_UP_AFTER), ...(body && { method: "POST", body: JSON.stringify(body) }) };
  try {
    const response = await fetch(path, options);
    if (response.ok) return await response.json();
    const isOurs = response.headers.get("content-type")?.startsWith("text/plain");
    throw new Problem((isOurs && (await response.text())) || OFFLINE, response.status);
  } catch (error) {
    throw error instanceof Problem ? error : new Problem(OFFLINE, 0);
  }
}

const api = { get: request, post: request };

/** Tries again for as long as the server is away or busy, and says so meanwhile. */
async function persistently(attempt, isWorthRetrying = isPassing) {
  for (;;) {
    try {
      return await attempt().finally(() => (trouble = ""));
    } catch (error) {
      if (!isWorthRetrying(error)) throw error;
      trouble = error.message;
      if (server) draw();
      else say("Waiting for the study", `${trouble} This page keeps trying.`);
      await new Promise((resolve) => {
        setTimeout(resolve, RETRY_EVERY);
        addEventListener("online", resolve, { once: true });
      });
    }
  }
}

const say = (headline, detail) => publish({ phase: "message", headline, detail });

function draw() {
  const { phase, name, labels, takes_several, uploads, completion_code, notice } = server;
  const can_leave = phase !== "left" && !server.is_withdrawn && uploads.length > 0;
  const shared = { name, labels, takes_several, can_leave, completion_code, notice, receipt: uploads.at(-1)?.receipt };
  if (phase !== "joined") {
    return publish({ ...shared, ...standing.whenOut(server), phase: phase === "consent" && !server.closed ? phase : "message" });
  }
  const hasLabels = labelling.answers.size > 0;
  const isFinished = finished ? labelling.isLoaded() && !labelling.counts.left : server.is_done && !hasLabels;
  const isUnsent = finished?.isUnsent;
  const isElsewhere = !isUnsent && uploads.some(({ part, seed }) => ownParts[part]?.upload?.sealed[0] !== seed);
  publish({
    ...shared,
    ...standing.whileJoined(server, { isFinished, isUnsent, hasLabels, isElsewhere, trouble }),
    caution: isElsewhere ? standing.ELSEWHERE : "",
    phase,
    is_finished: isFinished,
    can_resend: isFinished && !isUnsent && hasLabels && standing.mustResend(server),
    holders: standing.holdersText(server),
    activity: trouble ? "Offline. Labels are saved as usual" : state.warnings.length ? "There is a notice under “Your part”" : "",
  });
}

async function readWork() {
  const work = await database.work();
  labelling.setAnswers(work.answers);
  finished = work.finished;
  ownParts = work.sent?.parts ?? {};
}

/** All of them at once, whatever the annotator does. They stay in memory, since a reload needs the server anyway. */
async function fetchItems() {
  const wanted = (heldItems = `${server.edition} ${server.total}`);
  const [items, isFirst] = [[], !labelling.items.length];
  let guidelines = "";
  for (let total = Infinity; items.length < total; ) {
    const reply = await persistently(() => api.get(`api/items?start=${items.length}`));
    if (heldItems !== wanted) return;
    items.push(...reply.items);
    guidelines = reply.guidelines ?? guidelines;
    total = reply.items.length ? reply.total : items.length;
    // A later list takes the place of the one on show only when it is whole.
    if (isFirst || items.length >= total) labelling.setItems({ items: [...items], guidelines, total });
    draw();
  }
  if (finished?.isUnsent) await deliver();
}

async function noteHolders() {
  const [known, now] = [await database.get("holders"), server.holders.join(" and ")];
  if (!now || known === now) return;
  await database.put("holders", now);
  if (known) publish({ warnings: [`The key holders have changed: they were ${known}, and are now ${now}.`] });
}

async function take(news) {
  if (!database) {
    const name = `flead ${news.study} ${news.name}`;
    database = await openDatabase(name);
    await readWork();
    state.preferences = (await database.get("preferences")) ?? state.preferences;
    otherTabs = new BroadcastChannel(name);
    otherTabs.onmessage = ({ data }) => (data ? take(data) : readWork().then(draw));
    store.prefix = `${token}/`;
    if (tokenInAddress() !== token) history.replaceState(null, "", `${location.pathname}#${token}`);
    state.own_link = `${location.origin}${location.pathname}#${token}`;
  }
  // Leaving is final, so a slow reply from before it must not open the work again.
  if (server?.phase === "left" && news.phase !== "left") return;
  if (server?.phase === "joined" && news.phase === "consent") form = null;
  server = news;
  if (server.phase === "left") await database.erase().then(readWork);
  if (server.phase === "joined") {
    if (heldItems !== `${server.edition} ${server.total}`) fetchItems();
    await noteHolders();
  }
  draw();
}

/** Takes a state that follows from something done in this tab, and passes it to the others. */
async function share(news) {
  await take(news);
  otherTabs.postMessage(news);
}

const refresh = async () => take(await api.get("api/state"));

/** As in the journal, a new answer or one that is taken back also takes back "finished", so nothing is sent unasked. */
async function record(changes) {
  const reopens = changes.some(([id, answer]) => !answer || !labelling.isAnswered(id));
  await database.record(changes, reopens ? { finished: null } : {});
  if (reopens) finished = null;
  otherTabs.postMessage(null);
  // The counts follow once this has returned.
  setTimeout(draw);
}

async function sendOnce(mayResend) {
  const work = await database.work();
  if (!work.finished?.isUnsent) return;
  const given = work.answers.filter(([, answer]) => answer.kind !== "skipped");
  const saved = { load: () => database.get("sent"), store: (value) => database.put("sent", value) };
  const news = await send(api, saved, {
    edition: work.finished.edition,
    answers: new Map(given.map(([id, { kind, labels }]) => [id, kind === "label" ? labels : null])),
    checks: new Map(labelling.items.filter((item) => item.check).map((item) => [item.id, item.check])),
    mayResend,
  });
  // An answer that was given meanwhile is not in the upload, and still needs its own "finished".
  if (labelling.isSame(work.finished, await database.get("finished"))) await database.put("finished", { isUnsent: false });
  await share(news);
}

/** Sends what "finished" has released. The lock lets one tab send at a time. */
async function deliver(mayResend = false) {
  const attempt = () => navigator.locks.request(database.connection.name, () => sendOnce(mayResend));
  try {
    await persistently(attempt, (error) => isPassing(error) || error.status === 409);
  } catch (error) {
    await database.put("finished", null);
    refresh();
    throw new Problem(`Your answers were not sent. ${error.message}`);
  } finally {
    await readWork();
    otherTabs.postMessage(null);
    draw();
  }
}

async function finish(mayResend = false) {
  await readWork();
  const unseen = labelling.items.filter(({ id }) => !labelling.answers.has(id));
  await database.record(unseen.map(({ id }) => [id, SKIPPED]), { finished: { isUnsent: true, edition: server.edition, at: Date.now() } });
  await readWork();
  draw();
  deliver(mayResend);
}

function newToken() {
  const bytes = crypto.getRandomValues(new Uint8Array(24));
  return btoa(String.fromCharCode(...bytes)).replaceAll("+", "-").replaceAll("/", "_");
}

async function consent() {
  // Firefox asks the person about this, and the answer may never come.
  navigator.storage?.persist?.();
  const { version } = await form;
  if (server) await share(await api.post("api/consent", { version }));
  else {
    // Stored first, so that a retry, a reload or a second tab is the same sign-up.
    localStorage.setItem(signupName, (token = localStorage.getItem(signupName) ?? newToken()));
    await share(await request("api/signup", { token, worker, version }, signupKey));
  }
  await database.put("preferences", state.preferences);
}

const terms = () => (form ??= persistently(() => request("api/terms", null, server ? token : signupKey)));

/** What this browser lacks, or "". It is found out before anyone labels. */
async function lacking() {
  if (!isSecureContext) return "This address is not secure, so your answers could not be masked. Ask the operator for one that starts with https.";
  const canSeal = await crypto.subtle.generateKey("X25519", false, ["deriveBits"]).catch(() => null);
  if (!canSeal || !navigator.locks) return "It lacks the encryption (X25519) that masks your answers. Update it, or open your link in a current Chrome, Edge, Firefox or Safari.";
  try {
    localStorage.getItem(signupName);
    (await openDatabase("flead")).connection.close();
    return "";
  } catch {
    return "It does not let this page store your labels. Allow this site to keep cookies and data, or open your link in another browser.";
  }
}

async function begin() {
  if (!token && !signupKey) return say("This link is not complete", "Copy all of the link that you were given, including the part after “#”.");
  const [lack, isOwnLink] = [await lacking(), Boolean(token)];
  if (lack) return say("This browser cannot take part", lack);
  token ??= localStorage.getItem(signupName);
  // A stored token that the server does not know is from a sign-up that never arrived.
  const unlessUnknown = (error) => (error.status === 401 && !isOwnLink ? null : Promise.reject(error));
  const news = token && (await persistently(() => api.get("api/state")).catch(unlessUnknown));
  if (news) return take(news);
  const { closed } = await terms();
  if (closed) return say("This study takes no labels now", closed);
  byId("agree").hidden = isPreview;
  publish({ phase: "consent", notice: isPreview ? "This is a preview. Accept the task first, and you can begin." : "" });
}

start({
  record,
  consent,
  terms,
  finish,
  remember: (preferences) => database?.put("preferences", preferences),
  sent: async () => standing.sentEntries(server),
  leave: async () => share(await api.post("api/leave", {})),
});
state.one_visit = true;
onFile(byId("restore"), byId("backup"), (file) => readBackup(database, server, file).finally(() => readWork().then(draw)));
all("[data-backup]").forEach((button) => (button.onclick = () => saveBackup(database, server, state.own_link)));
all("[data-resend]").forEach((button) => (button.onclick = () => finish(true)));
// A phone freezes a tab in the background, which then misses the other tabs' messages.
addEventListener("focus", () => server && readWork().then(draw));
addEventListener("hashchange", () => tokenInAddress() && tokenInAddress() !== token && location.reload());
setInterval(() => server && refresh().catch((error) => isPassing(error) || Promise.reject(error)), REFRESH_EVERY);
begin().catch((error) => say("This link cannot be opened", error.message));
