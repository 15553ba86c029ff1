// Figures over time. uPlot draws on a canvas, so each chart also says in words what it shows.

import { h, moment } from "./dom.js";
import uPlot from "./uplot.js";

const HEIGHT = 170;
const DAY = 86400;
const FONT = "12px system-ui, sans-serif";

const drawn = new Map(); // each box on the screen, with its plot
const options = new WeakMap();

const colour = (name) => () => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

// A box is first measured when it joins the page, and is measured as empty when it leaves.
const sizes = new ResizeObserver((changes) => {
  for (const { target: box, contentRect: { width } } of changes) {
    if (!box.isConnected) {
      drawn.get(box)?.destroy();
      drawn.delete(box);
      sizes.unobserve(box);
    } else if (drawn.has(box)) {
      if (drawn.get(box).width !== width) drawn.get(box).setSize({ width, height: HEIGHT });
    } else {
      const [settings, data] = options.get(box);
      drawn.set(box, new uPlot({ ...settings, width, height: HEIGHT }, data, box));
    }
  }
});

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  for (const plot of drawn.values()) plot.redraw();
});

// Days are those of UTC, so they are named in it.
export const pointName = (start, seconds) =>
  seconds < DAY ? moment(start) : `${new Date(start * 1000).toLocaleDateString(undefined, { dateStyle: "medium", timeZone: "UTC" })} UTC`;

function tick(time, gap) {
  const date = new Date(time * 1000);
  const isDay = gap >= DAY || date.getHours() + date.getMinutes() === 0;
  return date.toLocaleString(undefined, isDay ? { month: "short", day: "numeric" } : { hour: "2-digit", minute: "2-digit" });
}

function inWords(title, { points, pointSeconds }, lines, format) {
  const peaks = lines.map(({ label, field }) => {
    const peak = points.reduce((best, point) => ((point[field] ?? 0) > (best[field] ?? 0) ? point : best));
    return peak[field] ? `${label}: at most ${format(peak[field])}, at ${pointName(peak.start, pointSeconds)}.` : `${label}: none.`;
  });
  return [`${title}.`, ...peaks].join(" ");
}

// Each of `lines` has a `label`, a `field` of the points and a `tone`. Amounts are bars, and levels are lines.
export function chart(title, digest, lines, { format, onAxis = format, whole = false, bars = true }) {
  const { points, pointSeconds, since, until } = digest;
  const axis = { stroke: colour("muted"), font: FONT, ticks: { show: false }, grid: { stroke: colour("line"), width: 1 } };
  const shape = (tone, at) => (bars
    ? { paths: uPlot.paths.bars({ size: [0.8, 40, 1] }), fill: colour(tone), width: 0, points: { show: false } }
    : { width: 2, dash: at ? [5, 4] : [], points: { show: true, size: 4, fill: colour(tone) } });
  const settings = {
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, points: { show: false } },
    scales: { x: { range: [since, until] }, y: { range: (plot, least, most) => [0, most > 0 ? most * 1.1 : 1] } },
    axes: [
      { ...axis, size: 28, space: 70, grid: { show: false }, values: (plot, times, at, space, gap) => times.map((time) => tick(time, gap)) },
      { ...axis, size: 64, values: (plot, values) => values.map((value) => (whole && value % 1 ? "" : onAxis(value))) },
    ],
    series: [{}, ...lines.map(({ tone }, at) => ({ stroke: colour(tone), ...shape(tone, at) }))],
    hooks: { setCursor: [({ cursor }) => reading.replaceChildren(readingAt(points[cursor.idx]))] },
  };
  const readingAt = (point) => (point
    ? [pointName(point.start, pointSeconds), ...lines.map(({ label, field }) => `${label} ${point[field] == null ? "–" : format(point[field])}`)].join(" · ")
    : "");
  const reading = h("p", { class: "reading muted", "aria-hidden": "true" });
  const box = h("div", { class: "plot", role: "img", "aria-label": inWords(title, digest, lines, format) });
  const middles = points.map(({ start }) => start + pointSeconds / 2);
  options.set(box, [settings, [middles, ...lines.map(({ field }) => points.map((point) => point[field] ?? null))]]);
  sizes.observe(box);
  const keys = lines.length > 1 && lines.map(({ label, tone }, at) =>
    h("span", { class: `key ${tone}${at ? " dashed" : ""}` }, label));
  return h("section", { class: "card" }, h("h2", {}, title, keys && h("span", { class: "aside muted" }, keys)), box, reading);
}
