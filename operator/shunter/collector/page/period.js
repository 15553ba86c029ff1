// The period that a screen covers: the latest `hours`, or a fixed range from `since` to `until`.

import { change, h, link, timeOfDay } from "./dom.js";

const PERIODS = [["", "All"], ["1", "Last hour"], ["24", "Last day"], ["168", "Last week"], ["720", "Last 30 days"]];
const FIXED = "fixed";

const written = (seconds) => new Date(seconds * 1000).toISOString().replace(".000", "");

function read(query, name) {
  if (!query[name]) return null;
  const seconds = Date.parse(query[name]) / 1000;
  if (Number.isNaN(seconds)) throw new Error(`In the address, ${name} must be a time such as 2030-01-31T12:00:00Z, and is "${query[name]}".`);
  return Math.max(0, seconds);
}

// In seconds since 1970, as the routes take them.
export function period(query) {
  if (query.since || query.until) return { since: read(query, "since"), until: read(query, "until") };
  if (query.hours && !(query.hours > 0)) throw new Error(`In the address, hours must be a number above 0, and is "${query.hours}".`);
  return { since: query.hours ? Math.max(0, Date.now() / 1000 - query.hours * 3600) : null, until: null };
}

// The parts of an address that give its period, for a link to another screen.
export const samePeriod = ({ hours, since, until }) => ({ hours, since, until });

function fixed(query) {
  const { since } = period(query);
  return { hours: "", since: since && written(Math.floor(since)), until: written(Math.ceil(Date.now() / 1000)) };
}

function bound(path, query, name, label) {
  const seconds = read(query, name);
  const local = seconds == null ? "" : written(seconds - new Date(seconds * 1000).getTimezoneOffset() * 60).slice(0, 19);
  // The field reports a change at each key, so the view follows only when it is left, or on Enter.
  const apply = ({ target }) => {
    if (!target.hasAttribute("data-editing") || !target.validity.valid) return;
    target.removeAttribute("data-editing");
    change(path, query, { [name]: target.value && written(Date.parse(target.value) / 1000) });
  };
  const oninput = ({ target }) => target.setAttribute("data-editing", "");
  const onkeydown = (event) => event.key === "Enter" && apply(event);
  const zone = timeOfDay(seconds ?? Date.now() / 1000).split(" ").at(-1);
  return h("label", {}, `${label} (${zone})`, h("input", { type: "datetime-local", name, step: 1, value: local, oninput, onblur: apply, onkeydown }));
}

export function periodFilter(path, query, periods = PERIODS) {
  const isFixed = Boolean(query.since || query.until);
  const chosen = isFixed ? FIXED : query.hours ?? "";
  const all = periods.some(([value]) => value === chosen) ? periods : [...periods, [chosen, isFixed ? "Fixed range" : `Last ${chosen} hours`]];
  const onchange = ({ target }) => change(path, query, { hours: target.value, since: "", until: "" });
  return [
    h("label", {}, "Period", h("select", { name: "hours", onchange }, all.map(([value, text]) => h("option", { value, selected: value === chosen }, text)))),
    isFixed
      ? [bound(path, query, "since", "From"), bound(path, query, "until", "To")]
      : h("a", { class: "beside", rel: "bookmark", href: link(path, { ...query, ...fixed(query) }) }, "Fix this range, to share it"),
  ];
}
