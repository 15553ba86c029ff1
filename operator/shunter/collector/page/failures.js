// Failed runs by step. Each count is a link to just the runs that it counts.

import { get, workflowChoices } from "./api.js";
import { badge, card, filter, h, link, note, table } from "./dom.js";
import { period, periodFilter, samePeriod } from "./period.js";

// The route counts each agent apart, and attributions may differ in the agent that they name for a step.
function byStep(groups) {
  const same = Map.groupBy(groups, ({ workflow, step }) => JSON.stringify([workflow, step]));
  return [...same.values()].map((rows) => {
    const sum = (name) => rows.reduce((total, row) => total + row[name], 0);
    const agent = rows.map((row) => row.agent).filter(Boolean).join(", ");
    return { ...rows[0], agent, runs: sum("runs"), blamed: sum("blamed"), confirmed: sum("confirmed") };
  }).toSorted((a, b) => b.runs - a.runs);
}

export async function failuresView(query) {
  const [found, workflows] = await Promise.all([get("failures", { workflow: query.workflow, ...period(query) }), workflowChoices()]);
  const steps = byStep(found.steps);
  const share = (count, tone) => h("span", { class: tone, style: { width: `${(100 * count) / steps[0].runs}%` } });
  const rows = steps.map(({ workflow, step, agent, runs, blamed, confirmed }) => {
    const to = (which) => link("runs", { workflow, ...samePeriod(query), outcome: "failed", ...which });
    const count = (figure, which) => (figure ? h("a", { class: "count", href: to(which) }, figure.toLocaleString("en")) : "0");
    const all = step ? { suspectStep: step } : { outcome: "unplaced" };
    return [
      workflow,
      [h("a", { href: to(all) }, step ?? "(not known)"), h("div", { class: "on-phone" }, workflow)],
      agent,
      h("div", { class: "stack" }, share(confirmed, "blame"), share(blamed - confirmed, "warn"), share(runs - blamed, "quiet")),
      count(runs, all),
      count(blamed, { blamedStep: step }),
      count(confirmed, { blamedStep: step, outcome: "confirmed" }),
    ];
  });
  return [
    h("h1", {}, "Failures by step"),
    h("div", { class: "filters" }, filter("failures", query, "workflow", "Workflow", workflows), periodFilter("failures", query)),
    card(null, rows.length
      ? [
          table(["~Workflow", "Step", "~Agent", "~Share", ">Failed", ">Blamed", ">Confirmed"], rows),
          note(h("span", { class: "spare" }, badge("confirmed by replay", "blame"), " ", badge("blamed", "warn"), " ", badge("not blamed", "quiet")),
            " A failed run counts against its blamed step, or else the step that raised its error."),
        ]
      : note("No run failed in this period.")),
  ];
}
