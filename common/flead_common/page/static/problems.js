import { byId, setText, show } from "./dom.js";

/** A failure whose message is for the annotator. `status` is the HTTP status, and 0 if there was no reply. */
export class Problem extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export function report(text) {
  setText(byId("problem"), text);
  show("problem", text);
}

addEventListener("unhandledrejection", (event) => {
  if (event.reason instanceof Problem) {
    event.preventDefault();
    report(event.reason.message);
  }
});
