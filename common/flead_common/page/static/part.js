// The annotator's part in the study: consent, finishing, what was sent, and leaving.
import { all, byId, counted, make, show } from "./dom.js";
import { get, post } from "./requests.js";
import { change, refresh, state } from "./state.js";

const drawn = {};

/** Drawing a list again would take the reader's place in it. */
function drawList(id, entries, draw) {
  const content = JSON.stringify(entries);
  if (drawn[id] !== content) byId(id).replaceChildren(...entries.map(draw));
  drawn[id] = content;
}

const bullets = (points) => make("ul", {}, ...points.map((point) => make("li", {}, point)));

export async function drawTerms() {
  const { invitation, terms, in_full } = await get("terms");
  byId("invitation").textContent = invitation;
  for (const element of all(".terms")) {
    element.replaceChildren(
      ...terms.map(({ title, points }) => make("div", {}, make("h2", {}, title), bullets(points))),
      make("details", {}, make("summary", {}, "Exactly what is sent"), bullets(in_full)),
    );
  }
}

export async function update() {
  show("part-finish", !state.is_finished && state.counts.total);
  show("holders", state.holders);
  show("leave-warning", state.leave_warning);
  drawList("warnings", state.warnings, (text) => make("li", { className: "alert" }, text));
  const { entries } = await get("sent");
  show("nothing-sent", !entries.length);
  drawList("sent", entries, ({ time, text }) => make("li", {}, make("time", {}, time), text));
}

async function finish() {
  await change("finish");
  location.hash = "#label";
  if (!byId("end").hidden) byId("end-title").focus();
}

async function askToFinish() {
  await refresh();
  const { counts, open_left } = state;
  if (!counts.left && !open_left) return finish();
  const unseen = `You have not seen ${counted(counts.left, "item")}, which will count as skipped. `;
  const unvoted =
    `You have no answer for ${counted(open_left, "item")} of the open sample. Nobody's vote counts on an item ` +
    "that you leave blank, and with many blanks none of your votes do. “Unsure” is an answer too.";
  byId("finish-text").textContent = (counts.left ? unseen : "") + (open_left ? unvoted : "");
  byId("finish-dialog").showModal();
}

async function makeShortcut() {
  byId("shortcut-made").textContent = `Made ${(await post("shortcut")).path}`;
}

all("[data-finish]").forEach((button) => (button.onclick = askToFinish));
all("dialog button").forEach((button) => button.addEventListener("click", () => button.closest("dialog").close()));
byId("agree").onclick = async () => {
  await change("consent");
  if (byId("wants-shortcut").checked) await makeShortcut();
};
byId("finish-early").onclick = finish;
byId("leave").onclick = () => byId("leave-dialog").showModal();
byId("leave-for-good").onclick = () => change("leave");
byId("shortcut").onclick = makeShortcut;
