// One score of the learning curve, as SVG.

import { svg } from "./dom.js";

const HEIGHT = 200;
const MARGIN = { left: 46, right: 24, top: 24, bottom: 24 };
const MOST_DOTS = 60;

/** The smallest of 1, 2 and 5 times a power of ten that cuts `span` into at most `parts`. */
function roundStep(span, parts) {
  const power = 10 ** Math.floor(Math.log10(span / parts));
  return [1, 2, 5, 10].map((factor) => factor * power).find((step) => span / step <= parts);
}

function ticks(first, last, step) {
  return Array.from({ length: Math.floor((last - first) / step + 1e-9) + 1 }, (_, index) => first + index * step);
}

/** The runs of points that were scored on the same labels. A line between two runs would show a trend that is none. */
function comparableRuns(points) {
  const runs = [];
  for (const point of points) point.same_labels ? runs.at(-1).push(point) : runs.push([point]);
  return runs;
}

export function chart({ points, key, baseline, rounds, best, width, format, tickFormat }) {
  const values = points.map((point) => point[key]);
  const guesses = points.map((point) => point[baseline]).filter(Number.isFinite);
  const [least, most] = [...values, ...guesses].reduce(([a, b], value) => [Math.min(a, value), Math.max(b, value)], [Infinity, 0]);
  const step = roundStep(Math.max(most - least, 0.04), 4);
  const top = Math.max(Math.ceil(most / step - 1e-9), 1) * step;
  const bottom = Math.min(Math.floor(least / step + 1e-9) * step, top - step);
  // Room for the rounds to come, but not so much that the first few of a long study are a smudge.
  const lastScored = points.at(-1).round;
  const lastRound = Math.max(lastScored, Math.min(rounds, Math.max(10, 2 * lastScored)));
  const x = (round) => MARGIN.left + (round / lastRound) * (width - MARGIN.left - MARGIN.right);
  const y = (value) => MARGIN.top + ((top - value) / (top - bottom)) * (HEIGHT - MARGIN.top - MARGIN.bottom);

  const grid = ticks(bottom, top, step).flatMap((value) => [
    svg("line", { class: "grid", x1: x(0), x2: x(lastRound), y1: y(value), y2: y(value) }),
    svg("text", { class: "y", x: x(0) - 9, y: y(value) + 4 }, tickFormat(value)),
  ]);
  const axis = ticks(0, lastRound, Math.max(1, roundStep(lastRound, Math.max(2, width / 50)))).map((round) =>
    svg("text", { x: x(round), y: HEIGHT - 5 }, String(round)),
  );
  const runs = comparableRuns(points);
  const lines = runs.map((run) =>
    svg("polyline", { points: run.map((point) => `${x(point.round).toFixed(1)},${y(point[key]).toFixed(1)}`).join(" ") }),
  );
  const dashes = runs.flatMap((run, index) => {
    const [guess, end] = [run[0][baseline], runs[index + 1]?.[0].round ?? lastRound];
    if (!Number.isFinite(guess)) return [];
    const name = index === runs.length - 1 && svg("text", { class: "y halo", x: x(end), y: y(guess) - 6 }, "guessing");
    return [svg("line", { class: "guess", x1: x(run[0].round), x2: x(end), y1: y(guess), y2: y(guess) }), name];
  });
  const ends = new Set([best, ...runs.map((run) => run.at(-1).round)]);
  const marked = points.filter((point) => points.length <= MOST_DOTS || ends.has(point.round));
  const dots = marked.flatMap((point) => {
    const [cx, cy, isBest] = [x(point.round), y(point[key]), point.round === best];
    const tip = svg("title", {}, `Round ${point.round}: ${format(point[key])} on ${point.labels} labels`);
    const dot = svg("circle", { class: isBest ? "best" : "", cx, cy, r: isBest ? 5.5 : 3.5 }, tip);
    return isBest ? [dot, svg("text", { class: "best halo", x: cx, y: cy - 12 }, "export")] : [dot];
  });
  const label = `From ${format(values[0])} in round ${points[0].round} to ${format(values.at(-1))} in round ${lastScored}`;
  const frame = { viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": label };
  return svg("svg", frame, ...grid, ...axis, ...dashes, ...lines, ...dots);
}
