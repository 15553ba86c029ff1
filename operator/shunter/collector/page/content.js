// What was said in a run: prompts, calls and values, as text that reads in the right order.

import { parsed } from "./api.js";
import { badge, h, said } from "./dom.js";

const ALWAYS_JSON = ["prompt", "call", "request", "inputs", "outputs"];
const STRING = /("(?:[^"\\]|\\.)*")/;

const isMap = (value) => value !== null && typeof value === "object" && !Array.isArray(value) && !JSON.isRawJSON?.(value);

// In JSON, each string has a direction of its own.
const asText = (value) =>
  typeof value === "string"
    ? said(value)
    : JSON.stringify(value, null, 2).split(STRING).map((part, at) => (at % 2 ? ['"', said(part.slice(1, -1)), '"'] : part));

// One that may be long enough to scroll must be within the keyboard's reach.
function block(label, ...values) {
  const pre = h("pre", {}, label && h("span", { class: "role" }, label), values.map((value, at) => [at > 0 && "\n", asText(value)]));
  if (pre.textContent.length > 200 || pre.textContent.split("\n").length > 8) pre.tabIndex = 0;
  return pre;
}

const isHistory = (value) => Array.isArray(value) && value.length > 0 && value.every((turn) => typeof turn?.role === "string" && "content" in turn);

export const named = (values, prefix = "") =>
  Object.entries(values).map(([name, value]) => (isHistory(value) ? value.map((turn) => message(turn, `${prefix}${name}: `)) : block(prefix + name, value)));

// A size cap leaves the start of a value's JSON. This closes what was left open, and drops what is unfinished.
function mended(text) {
  const open = [];
  let whole = "";
  for (const { 0: token, index, groups } of text.matchAll(/"(?<inner>(?:[^"\\]|\\u[\da-f]{4}|\\[^u])*)(?<end>"?)|[[\]{},]/g)) {
    const closed = (start) => start + open.toReversed().join("");
    if (groups.end === "") return parsed(closed(`${text.slice(0, index)}"${groups.inner}…"`)) ?? parsed(whole);
    if ("[{".includes(token)) open.push(token === "[" ? "]" : "}");
    if ("]}".includes(token)) open.pop();
    if (token[0] !== '"') whole = closed(text.slice(0, token === "," ? index : index + 1));
  }
  return parsed(whole);
}

function message(turn, prefix = "") {
  if (!isMap(turn)) return block(null, turn);
  const { role, content, ...rest } = turn;
  const parts = Array.isArray(content) ? content.map((part) => (part?.type === "text" ? part.text : part)) : [content];
  return block(typeof role === "string" && prefix + role, ...[...parts, Object.keys(rest).length ? rest : null].filter((part) => part != null));
}

export function shown(content, field, level = "h3") {
  if (content[field] == null) return null;
  const marks = ["cut", "redacted"].filter((mark) => content[mark].includes(field));
  const value = (marks.includes("cut") && ALWAYS_JSON.includes(field) && mended(content[field])) || content[field];
  const heading = h(level, {}, field, marks.map((mark) => badge(mark, "warn")));
  if (field === "prompt" && Array.isArray(value)) return [heading, value.map((turn) => message(turn))];
  const byName = ["inputs", "outputs"].includes(field) && isMap(value) && Object.keys(value).length > 0;
  return [heading, byName ? named(value) : block(null, value)];
}
