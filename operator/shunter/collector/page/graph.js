// One run's steps as a graph, left to right, and as a timeline.

import { clipped, cost, duration, h, note, svg } from "./dom.js";

const [WIDTH, HEIGHT, ACROSS, DOWN, MARGIN] = [196, 70, 52, 26, 14];
const MAX_NODES = 300;
const MAX_BARS = 500;
const MAX_LABEL = 18;

export const option = (step) => step.backend && step.backend + (step.verifier && step.verifier !== "none" ? `+${step.verifier}` : "");

export const status = (step) => (step.status === "notDemanded" ? "not demanded" : step.status);

// Each step goes one column after the last that it reads, and as near to their rows as it can.
function layOut(steps) {
  const byName = new Map(steps.map((step) => [step.name, step]));
  const places = new Map();
  const taken = [];
  const place = (step) => {
    if (places.has(step.name)) return places.get(step.name);
    places.set(step.name, null);
    const parents = step.reads.filter((name) => byName.has(name)).map((name) => place(byName.get(name))).filter(Boolean);
    const column = Math.max(-1, ...parents.map((parent) => parent.column)) + 1;
    let row = parents.length ? Math.min(...parents.map((parent) => parent.row)) : 0;
    while ((taken[column] ??= new Set()).has(row)) row++;
    taken[column].add(row);
    const found = { step, parents, column, row, x: MARGIN + column * (WIDTH + ACROSS), y: MARGIN + row * (HEIGHT + DOWN) };
    places.set(step.name, found);
    return found;
  };
  return steps.map(place);
}

// One that passes a column keeps to the gap between rows, so that it crosses no step.
function edge(from, to) {
  const curve = (x1, y1, x2, y2) => `C${(x1 + x2) / 2} ${y1} ${(x1 + x2) / 2} ${y2} ${x2} ${y2}`;
  const [x1, y1, x2, y2] = [from.x + WIDTH, from.y + HEIGHT / 2, to.x - 2, to.y + HEIGHT / 2];
  const lane = from.y + HEIGHT + DOWN / 2;
  const way = to.column - from.column === 1
    ? curve(x1, y1, x2, y2)
    : `${curve(x1, y1, x1 + ACROSS, lane)}H${x2 - ACROSS}${curve(x2 - ACROSS, lane, x2, y2)}`;
  const idle = from.step.startSeconds == null || to.step.startSeconds == null;
  return svg("path", { class: idle ? "edge idle" : "edge", d: `M${x1} ${y1}${way}` });
}

// A name that is too long shows the part in which it differs from the names most like it.
function labels(steps) {
  const names = steps.map((step) => step.name).toSorted();
  const shared = (name, other = "") => [...name].findIndex((letter, at) => letter !== other[at]);
  return new Map(names.map((name, at) => {
    const ends = [names[at - 1], names[at + 1]].map((other) => (other?.startsWith(name) ? name.length : shared(name, other)));
    const differs = Math.max(...ends);
    if (name.length <= MAX_LABEL || differs < MAX_LABEL - 4) return [name, clipped(name, MAX_LABEL)];
    return [name, clipped(`…${name.slice(Math.min(differs - 10, name.length - MAX_LABEL + 1))}`, MAX_LABEL)];
  }));
}

// How a step came by its output, if not by plainly running.
export function mark(step, run) {
  if (step.name === run.attribution?.step) return "blamed";
  if (run.repairs.some((repair) => Object.hasOwn(repair.redone, step.name))) return "redone";
  const marks = { supplied: step.given, withheld: step.withheld, reused: step.reused, fallback: step.fallback, cached: step.cacheHits };
  return Object.keys(marks).find((name) => marks[name]);
}

function node({ step, x, y }, run, label) {
  const tag = mark(step, run);
  const blamed = tag === "blamed";
  const how = [option(step) ?? step.kind, step.verdict].filter(Boolean).join(" · ");
  const result = step.status !== "succeeded"
    ? step.errorCode ?? status(step)
    : [duration(step.seconds), step.cost && cost(step.cost)].filter(Boolean).join(" · ");
  const text = (kind, baseline, words) => svg("text", { class: kind, x: 14, y: baseline }, words);
  return svg("g", { class: `node ${step.status}${blamed ? " blamed" : ""}`, transform: `translate(${x} ${y})`, "data-step": step.name, role: "button", tabindex: -1 },
    svg("title", {}, `${step.name}: ${status(step)}`),
    svg("rect", { class: "box", width: WIDTH, height: HEIGHT, rx: 9 }),
    svg("circle", { cx: WIDTH - 16, cy: 18, r: 4.5 }),
    text("name", 23, label),
    text("detail", 42, clipped(how, 26)),
    text("detail", 58, clipped(result, 26)),
    tag && svg("g", { class: `tag ${tag}`, transform: `translate(${WIDTH - 92} -9)` },
      svg("rect", { width: 62, height: 18, rx: 9 }), svg("text", { x: 31, y: 13 }, tag)));
}

export function graph(run) {
  if (run.steps.length > MAX_NODES) return note(`A graph is drawn for at most ${MAX_NODES} steps; this run has ${run.steps.length}.`);
  const places = layOut(run.steps);
  const names = labels(run.steps);
  const width = Math.max(0, ...places.map(({ x }) => x)) + WIDTH + MARGIN;
  const height = Math.max(0, ...places.map(({ y }) => y)) + HEIGHT + DOWN / 2 + 4;
  const style = { maxWidth: `${width}px`, minWidth: `${width * 0.75}px` };
  return h("div", { class: "scroll steps" }, svg("svg", { class: "graph", role: "group", "aria-label": "Graph", viewBox: `0 0 ${width} ${height}`, style },
    places.map((to) => to.parents.map((from) => edge(from, to))),
    places.map((place) => node(place, run, names.get(place.step.name)))));
}

// Of the `listed` steps. `chosen` is among them however many there are.
export function timeline(run, listed, chosen) {
  const start = (step) => step.startSeconds ?? Number.MAX_VALUE;
  const blamed = (step) => step.name === run.attribution?.step;
  const steps = listed.toSorted((a, b) => start(a) - start(b))
    .filter((step, at) => at < MAX_BARS || blamed(step) || step.status === "failed" || step === chosen);
  const end = Math.max(run.seconds, 0.001, ...steps.map((step) => (step.startSeconds ?? 0) + step.seconds));
  const percent = (seconds) => `${(100 * seconds) / end}%`;
  const rows = steps.map((step) => {
    const ran = step.startSeconds != null;
    const bar = ran
      ? h("span", { class: "bar", style: { left: percent(step.startSeconds), width: percent(step.seconds) } })
      : h("span", { class: "muted" }, status(step));
    return h("button", { class: `lane ${step.status}${blamed(step) ? " blamed" : ""}`, "data-step": step.name, tabindex: -1 },
      h("span", {}, h("span", { class: "label" }, step.name), " ", h("span", { class: "muted mark" }, mark(step, run) ?? (ran && step.status !== "succeeded" && step.status))),
      h("span", { class: "track" }, bar),
      h("span", { class: "number muted" }, ran && duration(step.seconds)));
  });
  const ticks = [0, end / 2, end].map((seconds) => h("span", {}, duration(seconds)));
  return h("div", { class: "timeline" },
    h("div", { class: "scroll steps" }, rows),
    h("div", { class: "axis" }, h("span"), h("span", { class: "ticks muted" }, ticks)),
    steps.length < listed.length && note(`${listed.length - steps.length} later steps are not shown. Find one by its name.`));
}
