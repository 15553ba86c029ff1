// Builds elements. A string only ever becomes a text node, so nothing that a model wrote can be markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  for (const child of children.flat(Infinity)) if (child != null && child !== false) element.append(child);
  return element;
}

export const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const badge = (text, tone) => h("span", { class: `badge ${tone}` }, text);

export const card = (title, ...children) => h("section", { class: "card" }, title && h("h2", {}, title), children);

export const note = (...children) => h("p", { class: "note" }, children);

// A heading may begin with "~", if a phone can do without its column, and with ">", if it is of numbers.
export function table(headings, rows) {
  const marks = headings.map((text) => text.match(/^[~>]*/)[0]);
  const kind = (at) => ({ class: [marks[at].includes(">") && "number", marks[at].includes("~") && "spare"].filter(Boolean).join(" ") || null });
  const row = (cells) => h("tr", {}, cells.map((cell, at) => h("td", { ...kind(at), "data-heading": headings[at].slice(marks[at].length) }, cell)));
  const head = h("tr", {}, headings.map((text, at) => h("th", kind(at), text.slice(marks[at].length))));
  return h("div", { class: "scroll", tabindex: 0 }, h("table", {}, h("thead", {}, head), h("tbody", {}, rows.map(row))));
}

export const facts = (pairs) =>
  h("dl", { class: "facts" }, pairs.filter(([, value]) => value).map(([name, value]) =>
    h("div", {}, h("dt", {}, name), h("dd", {}, value))));

export function link(path, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return `#/${path}${given && "?"}${given}`;
}

export const runLink = (id, query) => link(`runs/${encodeURIComponent(id)}`, query);

// Draws the present screen again, from fresh data.
export const refresh = () => dispatchEvent(new Event("refresh"));

// Goes to the first page of the view, with these parts of its address changed.
export const change = (path, query, parts) => (location.hash = link(path, { ...query, after: "", before: "", ...parts }));

// A menu that sets one part of the address, so that every view can be bookmarked.
export function filter(path, query, name, label, options) {
  const chosen = query[name] ?? "";
  const all = !chosen || options.some(([value]) => value === chosen) ? options : [...options, [chosen, chosen]];
  const onchange = (event) => change(path, query, { [name]: event.target.value });
  const choices = all.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  return h("label", {}, label, h("select", { name, onchange }, choices));
}

// A whole number past 2^53 arrives as raw JSON. One team's absurd count must not break a screen of all teams.
export const count = (value) => Number(value.rawJSON ?? value).toLocaleString("en");

export const number = (value) =>
  value == null ? "–" : value.toLocaleString("en", { maximumSignificantDigits: 3 });

// Backends' prices are in one currency, which the server may have been told the name of.
export const currency = document.querySelector("meta[name=currency]").content || "units";

export const cost = (value) => (value == null ? "–" : `${number(value)}\u00a0${currency}`);

export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${number(seconds / size)} ${unit}`;
}

const DAY = { year: "numeric", month: "short", day: "numeric" };
const TIME = { hour: "2-digit", minute: "2-digit", second: "2-digit", timeZoneName: "short" };

export const moment = (time) => new Date(time * 1000).toLocaleString(undefined, { ...DAY, ...TIME });

export const timeOfDay = (time) => new Date(time * 1000).toLocaleTimeString(undefined, TIME);

const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]/;

// Most of its words decide. The browser would go by the first, which may be a Latin name.
function direction(text) {
  const words = text.match(/[\p{L}\p{M}]+/gu) ?? [];
  return 2 * words.filter((word) => RIGHT_TO_LEFT.test(word)).length >= Math.max(words.length, 1) ? "rtl" : "ltr";
}

// What a person or a model wrote, with each line in its own direction.
export const said = (text) =>
  RIGHT_TO_LEFT.test(text ?? "")
    ? text.split(/(\n)/).map((line) => (RIGHT_TO_LEFT.test(line) ? h("bdi", { dir: direction(line) }, line) : line))
    : text;

export const clipped = (text, most) => ([...text].length > most ? `${[...text].slice(0, most - 1).join("")}…` : text);

export const TONES = { succeeded: "good", failed: "bad" };

const FAILURES = { check: "failed check", feedback: "wrong answer" };

const REPLAYS = {
  check: ["failed check", "bad"],
  feedback: ["wrong answer", "bad"],
  repeated: ["same wrong answer", "bad"],
  expected: ["expected answer", "good"],
  same: ["same answer", "quiet"],
  changed: ["another answer", "quiet"],
};

// A replay that ran to its end may have mended nothing, so it is never said to have succeeded.
export function outcome(run) {
  if (run.status === "failed") return badge(run.errorCode ?? "error", "bad");
  if (run.replayOf && run.status === "succeeded") return badge(...(REPLAYS[run.replayOutcome] ?? ["ended", "quiet"]));
  if (run.failure) return badge(FAILURES[run.failure], "bad");
  return badge(run.status, TONES[run.status] ?? "quiet");
}
