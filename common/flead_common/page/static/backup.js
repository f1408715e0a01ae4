// A link's backup file. It has the answers, and the record of what was sent, so that no answer is sent twice.
import { counted, download } from "./dom.js";
import * as labelling from "./labelling.js";
import { Problem } from "./problems.js";

const FORMAT = { format: "flead-backup", version: 1 };

export async function saveBackup(database, { study, name }, link) {
  const content = { ...FORMAT, link, study, name, answers: (await database.work()).answers, sent: await database.get("sent") };
  download(`flead-${name}.json`, new Blob([JSON.stringify(content)], { type: "application/json" }));
}

function isAnswer({ kind, labels }, study) {
  if (kind !== "label") return ["unsure", "skipped"].includes(kind) && labels.length === 0;
  const known = study.labels.filter((label) => labels.includes(label));
  return labelling.isSame(known, labels) && (study.takes_several || labels.length === 1);
}

async function parse(file, study) {
  try {
    const content = JSON.parse(await file.text());
    const isOwn = content.study === study.study && content.name === study.name;
    const isWhole = () => content.answers.every(([, answer]) => isAnswer(answer, study)) && (!content.sent || content.sent.parts);
    if (content.format === FORMAT.format && content.version === FORMAT.version && (!isOwn || isWhole())) return { ...content, isOwn };
  } catch {
    // Whatever cannot be parsed gets the message below.
  }
  throw new Problem(`${file.name} is not a FLEAD backup, or is damaged. Choose the file that “Save a backup” made.`);
}

/** The file's answers that differ from this browser's. One that would replace an answer here is stale. */
export async function readBackup(database, study, file) {
  const { answers, sent, isOwn } = await parse(file, study);
  if (!isOwn) throw new Problem(`${file.name} is the backup of another person or study. Open the link that it was saved from.`);
  if (!labelling.isLoaded()) throw new Problem("Your items are still arriving. Try again in a moment.");
  if (sent) {
    await navigator.locks.request(database.connection.name, async () => {
      const own = await database.get("sent");
      await database.put("sent", { parts: { ...sent.parts, ...own?.parts }, ballot: own?.ballot ?? sent.ballot });
    });
  }
  const differing = answers.filter(([id, answer]) => labelling.placeOf(id) !== null && !labelling.isSame(labelling.answers.get(id), answer));
  const offers = differing.map(([id, answer]) => ({ id, answer, is_stale: labelling.isAnswered(id) }));
  return { text: `${file.name} has ${counted(answers.length, "answer")}, and differs from this page in ${offers.length}.`, offers };
}
