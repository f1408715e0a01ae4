// What the server last said of this annotator and their study.
import { get, post } from "./requests.js";

export const state = {};
const listeners = [];
let asked = 0;
let taken = 0;

export const onChange = (listener) => listeners.push(listener);

/** A slow reply must not undo a later one. */
async function take(reply) {
  const turn = ++asked;
  const news = await reply;
  if (turn < taken) return;
  taken = turn;
  Object.assign(state, news);
  listeners.forEach((listener) => listener());
}

export const refresh = () => take(get("state"));
export const change = (path, content) => take(post(path, content));
