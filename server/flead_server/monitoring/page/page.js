// The live page: asks the server how the study stands, and draws the answer.

import { chart } from "./chart.js";
import { html, show } from "./dom.js";
import { decimal, drawAgreement, drawQuality, drawValues, percent } from "./quality.js";

const GIVE_UP_MS = 10000;
const CROWD = 12;
const MOST_LABELS = 8;
const MOST_WARNINGS = 6;
const STANDINGS = {
  stuck: "Answered without an update",
  absent: "Awaited, offline",
  working: "Awaited, working",
  labelling: "Still labelling",
  early: "Can send once the key holders have connected",
  done: "Update received",
  idle: "Not awaited",
};
const EXPLAINED = ["stuck", "absent", "working", "idle"];
const SCORES = {
  cross_entropy: { baseline: "baseline_cross_entropy", format: decimal(3), tickFormat: decimal(2) },
  accuracy: { format: percent(1), tickFormat: percent(0) },
};
const find = document.getElementById("find");
let latest = null;
let isAsking = false;

function duration(seconds) {
  const units = [["days", 86400], ["hours", 3600], ["minutes", 60]];
  const [unit, size] = units.find(([, length]) => seconds >= 2 * length) ?? ["s", 1];
  return `${Math.max(0, Math.round(seconds / size))}\u00a0${unit}`;
}

function tile(title, value, outOf, note, share) {
  const figure = html("p", { class: "figure" }, value, outOf && html("small", {}, ` ${outOf}`));
  const bar = share !== undefined && html("progress", { value: share || 0, "aria-label": title });
  return html("section", { class: "card" }, html("h2", {}, title), figure, bar, html("p", { class: "note" }, note));
}

function visitTile({ one_visit: { reading, answers, senders }, round }) {
  if (reading) return tile("Texts read by the server", reading.done, `of ${reading.total}`, "Annotators can label meanwhile", reading.done / reading.total);
  return tile("Answers in the model", (round && answers) || "–", "", round ? `From ${senders} annotators` : "There is no model");
}

function roundTile({ open_round: open, one_visit: visit, counts: { members }, quorum, now }) {
  if (visit?.waiting.length) return tile("Updates that wait", visit.waiting.length, `of ${quorum}`, "Too few for a sum so far", visit.waiting.length / quorum);
  if (!open || visit?.leaving.length) return tile("Updates", "–", "", visit ? "None is awaited" : "No round is open");
  const left = open.deadline_at - now;
  const deadline = open.deadline_at ? `, deadline ${left > 0 ? `in ${duration(left)}` : "passed"}` : "";
  const end = open.is_closed ? ", cut short by 'flead close'" : deadline;
  const note = `Quorum ${quorum}. Open for ${duration(now - open.opened_at)}${end}`;
  return tile(visit ? "Updates" : `Updates in round ${open.round}`, open.updates, `of ${members}`, note, open.updates / members);
}

function scoreTile({ curve, quality, one_visit: visit }) {
  const [last, before] = [curve.at(-1), curve.at(-1)?.same_labels && !visit ? curve.at(-2) : undefined];
  if (!last) return tile("Cross-entropy", "–", "", "Not scored yet");
  const change = before && last.cross_entropy - before.cross_entropy;
  const [tone, word] = change < 0 ? ["good", "▼ down"] : ["bad", "▲ up"];
  const isFlat = Math.abs(change) < 0.0005;
  const moved = isFlat ? "no change" : before && html("span", { class: tone }, `${word} ${Math.abs(change).toFixed(3)}`);
  const basis = quality?.is_estimate ? ", by the model's own estimate" : ` on ${last.labels} held-out labels`;
  const note = `Accuracy ${SCORES.accuracy.format(last.accuracy)}${basis}`;
  const made = tile(visit ? "Estimated cross-entropy" : `Cross-entropy of round ${last.round}`, last.cross_entropy.toFixed(3), "", note);
  if (moved) made.querySelector(".figure").append(html("small", {}, " ", moved));
  return made;
}

function drawTiles(study) {
  const { online, invited } = study.counts;
  const saved = study.checkpoint_at ? `Last checkpoint ${duration(study.now - study.checkpoint_at)} ago` : "No checkpoint yet";
  const [withdrawn, revoked] = [study.withdrawn.length, study.revoked.length - study.withdrawn.length];
  const others = [`${invited - online} offline`, revoked && `${revoked} revoked`, withdrawn && `${withdrawn} withdrawn`];
  show(
    "tiles",
    study.one_visit ? visitTile(study) : tile("Rounds done", study.round, `of ${study.rounds}`, saved, study.round / study.rounds),
    roundTile(study),
    tile("Online", online, `of ${invited}`, others.filter(Boolean).join(", "), online / invited),
    scoreTile(study),
  );
}

function drawCharts({ curve: points, round, rounds, best_round: best, privacy, one_visit: visit }) {
  // One score makes no curve, and it has its tile already.
  const isCurve = points.length > 1;
  const isHidden = Boolean(visit) || (!isCurve && (rounds === 1 || (points.length === 1 && round >= rounds)));
  for (const key of Object.keys(SCORES)) document.getElementById(key).parentElement.hidden = isHidden;
  const why = round && !points.length
    ? `There is no curve: no round has summed held-out scores from at least ${privacy === "secure" ? "three" : "two"} annotators.`
    : "The curve starts once two models have been scored.";
  document.getElementById("gaps").hidden = points.slice(1).every((point) => point.same_labels);
  for (const [key, formats] of Object.entries(SCORES)) {
    const width = document.getElementById(key).clientWidth;
    show(key, isCurve ? chart({ points, key, rounds, best, width, ...formats }) : html("p", {}, why));
  }
}

function chip({ name, online }, notes, attributes = {}) {
  const [presence, about] = [online ? "online" : "offline", notes.filter(Boolean)];
  const dot = html("i", { class: presence, role: "img", "aria-label": presence, title: presence });
  return html("li", attributes, dot, html("bdi", {}, name), about.length > 0 && html("small", {}, about.join("; ")));
}

function drawHolders({ holders, holders_line: line }) {
  const chips = holders.map((each) => {
    const notes = [!each.has_key && "has not connected yet", each.is_awaited && "awaited"];
    return chip(each, notes, { class: each.is_awaited ? "awaited" : "" });
  });
  document.getElementById("holders").hidden = !line;
  show("holders", html("h3", {}, line), html("ul", {}, ...chips));
}

function drawGroups({ groups }) {
  const lines = groups.map(({ name, line }) => html("li", {}, html("bdi", {}, name), " ", html("small", {}, line)));
  document.getElementById("group-lines").hidden = !groups.length;
  show("group-lines", html("h3", {}, "Groups"), html("ul", {}, ...lines));
}

function withStanding(standing, { count, rows }, { state, one_visit: visit }) {
  const chips = rows.map((each) => {
    const { answer, part, silence, assigned, labelled } = each;
    const progress = assigned && `${labelled} of ${assigned} labelled`;
    const isAway = each.asked_to_leave || !each.has_started;
    const isExplained = isAway || (answer && EXPLAINED.includes(standing)) || visit?.waiting.includes(each.name);
    return chip(each, [each.group && `group ${each.group}`, isExplained && part, progress, (visit || !each.in_model) && each.in_model_words, silence]);
  });
  const more = count > rows.length && html("li", { class: "more" }, `and ${count - rows.length} more`);
  const special = { done: state === "scoring" && "Scores received", early: visit?.reading && "Can send once the texts are read" };
  const words = special[standing] || STANDINGS[standing];
  const title = html("h3", {}, words, html("span", {}, count));
  return html("div", { class: `group ${standing}` }, title, html("ul", {}, ...chips, more));
}

function drawAnnotators(study) {
  const { invited, assigned, labelled } = study.counts;
  find.hidden = invited <= CROWD && !find.value;
  show("labelled", assigned > 0 && `${labelled} of ${assigned} labels given`);
  show("in-model", `${study.in_model_line} ${study.bound_line}`.trim());
  const shown = Object.entries(study.standings)
    .filter(([, members]) => members.count)
    .map(([standing, members]) => withStanding(standing, members, study));
  const nobody = invited ? "No name matches." : "Nobody is invited yet. Use 'flead invite'.";
  const key = [html("i", { class: "online" }), "online", html("i", { class: "offline" }), "offline"];
  show("groups", ...shown, html("p", { class: "note key" }, ...(shown.length ? key : [nobody])));
}

function eventLine({ time, text, is_problem: isProblem }, now) {
  const date = new Date(1000 * time);
  const isToday = date.toDateString() === new Date(1000 * now).toDateString();
  const shape = isToday ? { second: "2-digit" } : { day: "numeric", month: "short" };
  const when = date.toLocaleString([], { hour: "2-digit", minute: "2-digit", hourCycle: "h23", ...shape });
  return html("li", { class: isProblem ? "bad" : "" }, html("time", { datetime: date.toISOString() }, when), html("span", {}, text));
}

function capped(texts, most) {
  return texts.length > most ? [...texts.slice(0, most), `and ${texts.length - most} more`] : texts;
}

function draw(study) {
  document.querySelector("main").hidden = false;
  show("study", `${study.model} at ${study.address}`);
  show("labels", ...capped(study.labels, MOST_LABELS).map((label) => html("li", {}, html("bdi", {}, label))));
  show("headline", study.headline);
  show("advice", study.advice);
  show("warnings", ...capped(study.warnings, MOST_WARNINGS).map((text) => html("p", { class: "alert" }, text)));
  drawTiles(study);
  drawCharts(study);
  drawGroups(study);
  drawHolders(study);
  drawAnnotators(study);
  drawQuality(study);
  drawAgreement(study);
  drawValues(study);
  show("events", ...study.events.map((event) => eventLine(event, study.now)));
}

function drawState(problem) {
  const isPaused = latest?.paused && latest.server_running && latest.state !== "finished";
  const state = problem ? "lost" : latest.held ? "held" : isPaused ? "paused" : latest.state;
  const special = { lost: "connection lost", training: latest?.one_visit && "collecting", averaging: latest?.one_visit && "fitting" };
  const words = special[state] || state.replaceAll("_", " ");
  const done = latest ? (latest.one_visit ? "one visit" : `${latest.round} of ${latest.rounds} rounds`) : "";
  document.title = `${words[0].toUpperCase()}${words.slice(1)}${done && `: ${done}`} · FLEAD`;
  document.getElementById("state").className = state;
  show("state", words);
  show("done", done);
  const since = latest ? ` This is the study as it stood at ${new Date(1000 * latest.now).toLocaleString()}.` : "";
  show("lost", problem && problem + since);
  document.getElementById("lost").hidden = !problem;
  document.body.classList.toggle("stale", Boolean(problem));
}

/** A browser will not fetch a URL that has inherited a user name and password from the page's own. */
const beside = (name) => new URL(name, location.origin + location.pathname);

async function ask(name) {
  const url = beside(`page.json?${new URLSearchParams({ find: name.trim() })}`);
  const response = await fetch(url, { signal: AbortSignal.timeout(GIVE_UP_MS) }).catch(() => null);
  if (!response) throw new Error("The server does not answer.");
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

async function refresh() {
  if (isAsking) return;
  isAsking = true;
  const name = find.value;
  let problem = "";
  try {
    draw((latest = await ask(name)));
  } catch (error) {
    // A server that said it was stopping is not lost.
    if (latest?.server_running !== false) problem = error.message;
  }
  isAsking = false;
  drawState(problem);
  if (find.value !== name) refresh();
}

find.addEventListener("input", refresh);
addEventListener("resize", () => latest && drawCharts(latest));
new Worker(beside("clock.js")).addEventListener("message", refresh);
refresh();
