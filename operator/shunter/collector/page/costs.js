// Calls, tokens and cost: of one namespace, or of all.

import { ALL, get, namespace } from "./api.js";
import { card, count, currency, filter, h, link, moment, note, table } from "./dom.js";
import { period, periodFilter } from "./period.js";

const GROUPS = new Map([
  ["workflow,backend", "Workflow and backend"],
  ["workflow,step", "Workflow and step"],
  ["backend", "Backend"],
  ["caller", "Caller"],
  ["namespace", "Namespace"],
  ["namespace,backend", "Namespace and backend"],
]);

const figures = ({ calls, inputTokens, cachedTokens, outputTokens, cost }) => [
  ...[calls, inputTokens, cachedTokens, outputTokens].map(count),
  cost.toLocaleString("en", { minimumFractionDigits: 6 }),
];

const teamLink = (name) => h("a", { href: `?${new URLSearchParams({ namespace: name })}${link("runs")}` }, name);

export async function costsView(asked) {
  const query = { ...asked, by: asked.by ?? (namespace === ALL ? "namespace" : "workflow,backend") };
  const costs = await get("costs", { by: query.by, ...period(query) });
  const label = (row, name) => (name === "namespace" && namespace === ALL ? teamLink(row[name]) : row[name] || "–");
  const headings = costs.by.map((name) => name[0].toUpperCase() + name.slice(1));
  const rows = costs.rows.map((row) => [...costs.by.map((name) => label(row, name)), ...figures(row)]);
  const total = [...costs.by.map((_, at) => (at ? "" : h("strong", {}, "Total"))), ...figures(costs.total)];
  const unknown = costs.total.callsWithoutUsage;
  return [
    h("h1", {}, "Costs"),
    h("div", { class: "filters" },
      filter("costs", query, "by", "By", [...GROUPS]),
      periodFilter("costs", query)),
    card(null, rows.length
      ? [
          table([...headings, ">Calls", "~>Input tokens", "~>Cached", "~>Output tokens", `>Cost (${currency})`], [...rows, total]),
          note(`Counted by the whole hour, from ${moment(Math.max(costs.since ?? 0, costs.countedSince))}`,
            costs.until ? ` to ${moment(costs.until)}.` : ".",
            " Costs are in the currency of the backends' prices.",
            unknown !== 0 && ` Backends reported no tokens for ${count(unknown)} of these calls.`),
        ]
      : note("No call was counted.")),
  ];
}
