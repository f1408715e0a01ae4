// The annotator's part in the study: consent, finishing, what was sent, and leaving.
import { all, byId, counted, make, show } from "./dom.js";
import { counts, forgetUndo, isLoaded, openLeft } from "./labelling.js";
import { hashOf, navigate, publish, state, store } from "./state.js";

const drawn = {};
/** The version of the study's own form that is on show, which is the one that can be agreed to. */
let shownForm = "";

/** Drawing a list again would take the reader's place in it. */
function drawList(id, entries, draw) {
  const content = JSON.stringify(entries);
  if (drawn[id] !== content) byId(id).replaceChildren(...entries.map(draw));
  drawn[id] = content;
}

const bullets = (points) => make("ul", {}, ...points.map((point) => make("li", {}, point)));

export async function drawTerms() {
  show("agreeing", false);
  const { invitation, terms, in_full, own } = await store.terms();
  shownForm = own.version;
  publish({ own_title: own.title, title: own.title || "Before you begin" });
  // The server has made this HTML inert, as it has the guidelines.
  all(".own-form").forEach((element) => Object.assign(element, { innerHTML: own.html, hidden: !own.html }));
  show("account", own.html);
  byId("invitation").textContent = invitation;
  for (const element of all(".terms")) {
    element.replaceChildren(
      ...terms.map(({ title, points }) => make("div", {}, make("h2", {}, title), bullets(points))),
      make("details", {}, make("summary", {}, "Exactly what is sent"), bullets(in_full)),
    );
  }
  show("agreeing", true);
}

export async function update() {
  show("part-finish", !state.is_finished && counts.total && isLoaded());
  drawList("warnings", state.warnings, (text) => make("li", { className: "alert" }, text));
  const entries = await store.sent();
  show("nothing-sent", !entries.length);
  drawList("sent", entries, ({ time, text }) => make("li", {}, make("time", {}, time), text));
}

async function finish() {
  await store.finish();
  forgetUndo();
  navigate(hashOf("label"));
}

function askToFinish() {
  const blanks = openLeft();
  if (!counts.left && !blanks) return finish();
  const unseen = `You have not seen ${counted(counts.left, "item")}, which will count as skipped. `;
  const unvoted =
    `You have no answer for ${counted(blanks, "item")} of the open sample. Nobody's vote counts on an item ` +
    "that you leave blank, and with many blanks none of your votes do. “Unsure” is an answer too.";
  byId("finish-text").textContent = (counts.left ? unseen : "") + (blanks ? unvoted : "");
  byId("finish-dialog").showModal();
}

all("[data-finish]").forEach((button) => (button.onclick = askToFinish));
all("[data-leave]").forEach((button) => (button.onclick = () => byId("leave-dialog").showModal()));
all("dialog > .row > button").forEach((button) => button.addEventListener("click", () => button.closest("dialog").close()));
byId("agree").onclick = () => store.consent(shownForm);
byId("finish-early").onclick = finish;
byId("leave-for-good").onclick = () => store.leave();
