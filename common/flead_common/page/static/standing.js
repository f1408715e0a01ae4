// What a link tells its annotator about their part, from the server's state and the work in this browser.
import { counted } from "./dom.js";
import { counts, isLoaded } from "./labelling.js";

const UNSENT = "No new answer is sent until you say that you have finished.";
export const ELSEWHERE =
  "You have sent answers from another browser. No answer may go twice, and this one cannot tell which they were, so it sends none " +
  "for the items that you had then. Go on in that browser, or restore its backup under “Your labels”.";
const STANDINGS = {
  waiting: "They are not in the model yet. They enter it when the key holders open a total of three or more people.",
  in_model: "They are in the model.",
  left_out: "They were left out of the model. The operator can tell you why.",
  send_again: "The key holders have changed, so they count only if you send them again.",
  deleted: "The total with them was deleted, so they are not in the model.",
};

const banner = (headline, detail, tone) => ({ headline, detail, tone });
const answersIn = (uploads) => counted(uploads.reduce((sum, upload) => sum + upload.answers, 0), "answer");

export const mustResend = (server) => server.uploads.some((upload) => upload.standing === "send_again");

export function holdersText({ holders }) {
  if (!holders.length) return "The key holders have not connected yet. Nothing can be sent until they have.";
  return `To read your sum without cheating, the operator needs the help of ${holders.length > 1 ? "both " : ""}${holders.join(" and ")}.`;
}

export function sentEntries({ uploads }) {
  return uploads.toReversed().map(({ time, answers, receipt, standing }) => ({
    time: new Date(1000 * time).toLocaleString("en", { dateStyle: "medium", timeStyle: "short" }),
    text: `One masked sum of ${counted(answers, "answer")}. Receipt: ${receipt}. ${STANDINGS[standing]}`,
  }));
}

function afterSending(server, hasLabels, isElsewhere) {
  const { uploads } = server;
  if (!uploads.length) return banner("Nothing was sent", "You have given no answer, so there was nothing to send.", "attention");
  const has = `The server has ${answersIn(uploads)} of yours, masked. ${STANDINGS[uploads.at(-1).standing]}`;
  if (!hasLabels) return banner("You have already sent your answers", `${has} Your labels are not in this browser.`, "done");
  const apart = " Answers to an open sample or to attention checks are never trained on, and are not counted here.";
  const isShort = uploads.reduce((sum, upload) => sum + upload.answers, 0) < counts.label + counts.unsure;
  if (isShort && isElsewhere) return banner("Some answers in this browser were not sent", `${has} ${ELSEWHERE}`, "attention");
  if (!mustResend(server)) return banner("Your part is done", `${has}${isShort ? apart : ""} You can close this page. Thank you.`, "done");
  const cost = `That weakens the limit on what the operator can learn of an answer, to epsilon ${server.resend_epsilon}.`;
  return banner("Your answers are needed again", `${has} ${cost} ${holdersText(server)}`, "attention");
}

/** `trouble` says why the last try to fetch or send failed, if it did. */
export function whileJoined(server, { isFinished, isUnsent, hasLabels, isElsewhere, trouble }) {
  if (isFinished && !isUnsent) return afterSending(server, hasLabels, isElsewhere);
  if (isFinished && trouble) {
    const again = "This page keeps trying while it is open, and when you open your link again in this browser.";
    return banner("The server has not confirmed your answers yet", `${trouble} ${again}`, "attention");
  }
  if (isFinished) return banner("Sending your answers", "Keep this page open for a moment.", "busy");
  if (!counts.total && server.total === 0) return banner("There is nothing for you to label yet", "Items show here when the operator adds them.", "busy");
  if (!counts.total || !isLoaded()) return banner("Getting your items", trouble || "They come from the study's server.", "busy");
  if (!counts.left) return banner("Say when you have finished", `You have seen every item. ${UNSENT}`, "attention");
  return banner("You have items to label", `Each label is saved in this browser as you give it. ${UNSENT}`, "busy");
}

export function whenOut({ phase, closed, is_withdrawn, uploads }) {
  if (phase === "revoked") {
    const work = is_withdrawn ? "They have withdrawn your work." : "What you sent may still be in the study.";
    return banner("This link no longer takes labels", `The operator has ended your part. ${uploads.length ? work : ""}`);
  }
  if (phase !== "left") return banner("This study takes no labels now", closed);
  const pending =
    "The operator has your request. An upload that was not yet in a total is deleted. Whatever of yours is in a total or the model " +
    "stays there until they withdraw you. Open this link again to see if they have.";
  return banner("You have left the study", `Your labels are erased from this browser. ${is_withdrawn ? "The operator has withdrawn you." : pending} Thank you.`);
}
