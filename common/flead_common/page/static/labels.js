// The list of one's own items: search, and the way to and from a spreadsheet.
import { byId, counted, make, show } from "./dom.js";
import { answerText, row, tag } from "./items.js";
import { get, Problem, upload } from "./requests.js";
import { refresh, state } from "./state.js";

const KINDS = { all: "All items", left: "Not yet seen", unsure: "Unsure", skipped: "Skipped", open: "Open sample" };
let latest = 0;

function tagsOf({ answer, is_open }) {
  const given = answer ? [tag(answerText(answer), answer.kind === "label" ? "" : "plain")] : [];
  return is_open ? [tag("Open sample", "open"), ...given] : given;
}

async function search(start = 0) {
  const turn = ++latest;
  const { items, total } = await get("search", { words: byId("query").value, show: byId("filter").value, start });
  if (turn !== latest) return;
  const rows = items.map((item) => row(item, state.preferences.blur, ...tagsOf(item)));
  if (start) byId("results").append(...rows);
  else byId("results").replaceChildren(...rows);
  if (start) rows[0]?.firstChild.focus();
  byId("found").textContent = total ? `${counted(total, "item")}. Choose one to see it, or to change its label.` : "No item matches.";
  show("more", start + items.length < total);
}

async function bringIn() {
  const [file] = byId("sheet").files;
  const tell = (textContent, className) => Object.assign(byId("brought"), { textContent, className, hidden: false });
  if (!file) return;
  tell(`Reading ${file.name}…`, "alert");
  try {
    tell((await upload(`sheet?${new URLSearchParams({ name: file.name })}`, file)).text, "alert");
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    tell(`${error.message}\nNone of your labels was changed.`, "alert bad");
  }
  byId("sheet").value = "";
  await Promise.all([refresh(), search()]);
}

export async function open(wish) {
  if (!byId("filter").length) {
    const labels = state.labels.map((label) => [`label:${label}`, `Labelled ${label}`]);
    if (state.takes_several) labels.push(["label:", "None of these"]);
    byId("filter").append(...[...Object.entries(KINDS), ...labels].map(([value, words]) => make("option", { value }, words)));
  }
  if (wish === "search") byId("query").focus();
  show("brought", false);
  await search();
}

byId("query").oninput = byId("filter").onchange = () => search();
byId("more").onclick = () => search(byId("results").children.length);
byId("bring").onclick = () => byId("sheet").click();
byId("sheet").onchange = bringIn;
