// The list of runs.

import { get, workflowChoices } from "./api.js";
import { badge, card, clipped, currency, duration, filter, h, link, moment, note, number, outcome, runLink, table } from "./dom.js";
import { period, periodFilter } from "./period.js";

const OUTCOMES = new Map([
  ["", ["All", {}]],
  ["failed", ["Failed, for any reason", { failed: true }]],
  ["error", ["Failed by an error", { failure: "error" }]],
  ["check", ["Failed a check", { failure: "check" }]],
  ["feedback", ["Wrong, by feedback", { failure: "feedback" }]],
  ["unattributed", ["Failed, not yet attributed", { failed: true, attributed: false }]],
  ["unplaced", ["Failed, at no known step", { failed: true, suspected: false }]],
  ["confirmed", ["Failed, with blame confirmed", { failed: true, confirmed: true }]],
  ["succeeded", ["Succeeded", { failed: false, status: "succeeded", replays: false }]],
  ["cancelled", ["Cancelled", { status: "cancelled" }]],
]);

export function runsTable(runs) {
  const rows = runs.map((run) => [
    [h("a", { class: "mono", href: runLink(run.id), title: run.id }, clipped(run.id, 14)), h("div", { class: "on-phone" }, run.workflow)],
    run.workflow,
    [outcome(run), " ", run.replayOf && badge("replay", "quiet"), run.blamedStep && h("div", { class: "on-phone" }, `${run.blamedStep} is blamed`),
      h("div", { class: "on-phone muted" }, moment(run.startedAt))],
    run.blamedStep && [run.blamedStep, " ", run.confirmed && badge("confirmed", "blame")],
    run.tier === "normal" ? run.tier : badge(run.tier, "warn"),
    duration(run.seconds),
    number(run.cost),
    moment(run.startedAt),
  ]);
  return table(["Run", "~Workflow", "Outcome", "~Blamed step", "~Tier", "~>Time", `~>Cost (${currency})`, "~>Started"], rows);
}

export async function runsView(query) {
  const { workflow, after, before, blamedStep, suspectStep } = query;
  const [, ofOutcome] = OUTCOMES.get(query.outcome ?? "") ?? [];
  if (!ofOutcome) throw new Error(`In the address, there is no outcome "${query.outcome}".`);
  const wanted = { workflow, after, before, blamedStep, suspectStep, replays: Boolean(query.replays), ...period(query), ...ofOutcome };
  const [page, workflows] = await Promise.all([get("runs", wanted), workflowChoices()]);
  const id = h("input", { name: "run", placeholder: "An id, or its start", required: true, pattern: ".*\\S.*" });
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = runLink(id.value.trim());
  };
  const turn = (rel, words, place) => h("a", { rel, href: link("runs", { ...query, after: "", before: "", ...place }) }, words);
  return [
    h("h1", { "data-title": workflow && `Runs of ${workflow}` }, "Runs"),
    h("div", { class: "filters" },
      filter("runs", query, "workflow", "Workflow", workflows),
      filter("runs", query, "outcome", "Outcome", [...OUTCOMES].map(([value, [text]]) => [value, text])),
      blamedStep && filter("runs", query, "blamedStep", "Blamed step", [["", "Any"]]),
      suspectStep && filter("runs", query, "suspectStep", "Counted against", [["", "Any step"]]),
      filter("runs", query, "replays", "Replays", [["", "Hidden"], ["shown", "Shown"]]),
      periodFilter("runs", query),
      h("form", { onsubmit }, h("label", {}, "Open a run", id))),
    card(null, page.runs.length ? runsTable(page.runs) : note("No run matches.")),
    h("div", { class: "filters" },
      (page.previous || (!page.runs.length && (after || before))) && turn("first", "Newest", {}),
      page.previous && turn("prev", "← Newer", { before: page.previous }),
      page.next && turn("next", "Older →", { after: page.next })),
  ];
}
