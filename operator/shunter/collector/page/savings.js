// The overview's money: spend against quota, what rollouts have saved, and what `shunter optimize` proposes.

import { ALL, namespace } from "./api.js";
import { badge, cost, count, h, moment, note, number, table } from "./dom.js";

const percent = (share) => (share == null ? "–" : `${number(100 * share)}%`);
const whose = (one, ...names) => [namespace === ALL && one.namespace, ...names].filter(Boolean).join(" / ");
const section = (id, title, ...children) => h("section", { class: "card", id }, h("h2", {}, title), children);
const records = (headings, rows) => h("div", { class: "records" }, table(headings, rows));

function gauge(label, amounts, words) {
  const [used, limit] = amounts.map((amount) => Number(amount.rawJSON ?? amount));
  return h("span", { class: "gauge" },
    h("meter", { value: used, max: limit, low: 0.8 * limit, high: 0.99 * limit, optimum: 0, "aria-label": label }), words,
    used >= limit && badge("reached", "bad"));
}

export const quotas = (all) => all.length > 0 && section("quotas", "The team's quotas",
  records(["Grant", "Spend", "Tokens in the last minute"], all.map((one) => [
    whose(one, one.grant),
    one.spendLimit == null
      ? "no limit"
      : gauge("Spend", [one.spent, one.spendLimit], `${number(one.spent)} of ${cost(one.spendLimit)} this ${(one.per ?? "period").toLowerCase()}`),
    one.tokensPerMinute == null
      ? `${count(one.tokensLastMinute)}, with no limit`
      : gauge("Tokens", [one.tokensLastMinute, one.tokensPerMinute], `${count(one.tokensLastMinute)} of ${count(one.tokensPerMinute)}`),
  ])));

const BASES = { control: "measured against the control", plan: "predicted by the plan" };

export const savings = (all) => all.length > 0 && section("savings", "What rollouts have saved",
  records(["Step", "Saved", ">Calls", "Bound", "Audit", "Promise"], all.map((one) => [
    whose(one, one.workflow, one.step),
    one.saved == null ? "–" : [`${cost(one.saved)} (${percent(one.share)})`, h("div", { class: "muted" }, BASES[one.basis])],
    count(one.calls),
    `at most ${percent(one.maxDisagreement)} differ from ${one.reference}, at ${percent(one.confidence)} confidence`,
    one.audited ? `${count(one.differing)} of ${count(one.audited)} differed` : "none yet",
    one.holds ? badge("holds", "good") : badge("rolled back", "bad"),
  ])),
  note("As counted by the routers that are running now, whatever the period. The cost of audits is not taken off."));

function proposal(one) {
  const rows = one.steps.map((step) => [
    step.name,
    step.from === step.to ? `stays on ${step.to}` : `${step.from} → ${step.to}`,
    percent(step.saving),
    percent(step.disagreement),
    step.upper == null ? "–" : `at most ${percent(step.upper)}`,
    step.moreRuns ? count(step.moreRuns) : "–",
  ]);
  return [
    h("p", {}, h("strong", {}, `${whose(one, one.workflow)}: ${one.saving > 0 ? `${percent(one.saving)} cheaper` : "no saving"}. `),
      h("span", { class: "muted" }, `Found ${moment(one.madeAt)}. Bounds hold at ${percent(one.confidence)} confidence.`)),
    records(["Step", "Change", ">Saving", ">Answers that differ", ">Bound", "~>More runs needed"], rows),
  ];
}

export const proposals = (all) => section("proposals", "What optimize proposes",
  all.length
    ? all.map(proposal)
    : note("Nothing yet. To find calls that a cheaper model can answer, run ", h("code", {}, "shunter optimize -f manifests --out proposal"), "."));
