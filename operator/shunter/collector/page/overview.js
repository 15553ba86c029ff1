// Traffic, failures, cost and latency over time: of one workflow, of a team, or of all teams.

import { ALL, UNTAGGED, get, namespace, unlessRefused } from "./api.js";
import { chart, pointName } from "./charts.js";
import { badge, card, cost, count, currency, duration, facts, filter, h, link, moment, note, number, table } from "./dom.js";
import { period, periodFilter, samePeriod } from "./period.js";
import { proposals, quotas, savings } from "./savings.js";

const PERIODS = [["1", "Last hour"], ["24", "Last day"], ["168", "Last week"], ["720", "Last 30 days"]];
const EACH = { 60: "a minute", 3600: "an hour", 86400: "a day" };

const time = (seconds) => (seconds == null ? "–" : duration(seconds));
const part = (some, all) => (some ? `${count(some)} (${number(100 * some / Math.max(all, some))}%)` : "0");
const compact = (value) => value.toLocaleString("en", { notation: value && value < 0.001 ? "scientific" : "compact", maximumSignificantDigits: 3 });

const tierOf = ({ tiers }) =>
  tiers.length ? h("span", { class: "tiers" }, tiers.map((tier) => badge(tier, tier === "normal" ? "good" : "warn"))) : h("span", { class: "muted" }, "not reported");

export async function overviewView(asked) {
  const query = asked.since || asked.until ? asked : { ...asked, hours: asked.hours || "24" };
  const acrossTeams = namespace === ALL;
  const [digest, known] = await Promise.all([
    get("overview", { workflow: query.workflow, ...period(query) }),
    acrossTeams ? null : get("bundles").catch(unlessRefused), // the right to list costs is enough
  ]);
  const workflows = [...new Set([...(known?.bundles ?? []).map(({ workflow }) => workflow), ...digest.groups.map(({ name }) => name)])].sort();
  if (query.workflow && known && query.workflow !== UNTAGGED && !workflows.includes(query.workflow) && !digest.proposals.length) {
    return [h("h1", {}, "Overview"), card(null, h("p", { role: "alert" }, `No workflow "${query.workflow}" is known here.`), h("p", {}, h("a", { href: link("overview") }, "Show all workflows")))];
  }
  return [
    h("h1", {}, query.workflow ? `Overview of ${query.workflow}` : acrossTeams ? "Overview of all teams" : "Overview"),
    h("div", { class: "filters" },
      !acrossTeams && filter("overview", query, "workflow", "Workflow", [["", "All"], ...workflows.map((name) => [name, name])]),
      periodFilter("overview", query, PERIODS)),
    totals(digest, query, acrossTeams),
    digest.total.runs > 0 && charts(digest),
    (acrossTeams || !query.workflow) && digest.groups.length > 0 && groups(digest, query, acrossTeams),
    quotas(digest.quotas),
    savings(digest.savings),
    proposals(digest.proposals),
  ];
}

function totals({ total, groups: [own], since, until }, { workflow }, acrossTeams) {
  const [from, to] = [since, until].map((seconds) => new Date(seconds * 1000).toISOString());
  const runs = (more) => link("runs", { workflow, since: from, until: to, ...more });
  return h("section", { class: "card totals", "aria-label": "Totals" },
    facts([
      ["Runs", count(total.runs)],
      ["Failed", part(total.failed, total.runs)],
      ["Cost", cost(total.cost)],
      ["Median time", time(total.medianSeconds)],
      ["95th percentile", time(total.p95Seconds)],
      ["Runs under load", part(total.pressed, total.runs)],
      ["Tier now", workflow && !acrossTeams && tierOf(own ?? { tiers: [] })],
    ]),
    note(`Runs that began from ${moment(since)} to ${moment(until)} and have ended. Replays are left out, and times are estimates. `,
      !acrossTeams && total.runs > 0 && ["List the ", h("a", { href: runs() }, "runs that are still kept"),
        total.failed > 0 && [", or ", h("a", { href: runs({ outcome: "failed" }) }, "those that failed")], "."]));
}

function charts(digest) {
  const each = EACH[digest.pointSeconds];
  const counted = { format: count, onAxis: compact, whole: true };
  const rows = digest.points.filter((point) => point.runs).map((point) => [pointName(point.start, digest.pointSeconds), ...figures(point)]);
  return [
    h("div", { class: "columns charts" },
      chart(`Runs ${each}`, digest, [{ label: "Runs", field: "runs", tone: "accent" }], counted),
      chart(`Failed runs ${each}`, digest, [{ label: "Failed", field: "failed", tone: "bad" }], counted),
      chart(`Cost ${each}, in ${currency}`, digest, [{ label: "Cost", field: "cost", tone: "good" }], { format: cost, onAxis: compact }),
      chart("Time of a run", digest,
        [{ label: "Median", field: "medianSeconds", tone: "accent" }, { label: "95th percentile", field: "p95Seconds", tone: "warn" }],
        { format: duration, bars: false })),
    h("details", { class: "card", id: "points" }, h("summary", {}, "The charts as a table"), table(["From", ...HEADINGS], rows)),
  ];
}

const HEADINGS = [">Runs", ">Failed", ">Cost", "~>Median", "~>95th percentile"];

const figures = (one) => [count(one.runs), count(one.failed), cost(one.cost), time(one.medianSeconds), time(one.p95Seconds)];

function groups(digest, query, acrossTeams) {
  const address = (name) => (acrossTeams
    ? `?${new URLSearchParams({ namespace: name })}${link("overview", query)}`
    : link("overview", { ...samePeriod(query), workflow: name }));
  const rows = digest.groups.map((group) => [h("a", { href: address(group.name) }, group.name), tierOf(group), ...figures(group)]);
  return h("section", { class: "card", id: "groups" },
    h("h2", {}, acrossTeams ? "Teams" : "Workflows"),
    h("div", { class: "records" }, table([acrossTeams ? "Namespace" : "Workflow", "Tier now", ...HEADINGS], rows)));
}
