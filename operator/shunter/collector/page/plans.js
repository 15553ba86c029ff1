// A workflow's plans, tier by tier, from the latest bundle that a router has sent.

import { get, parsed, unlessRefused } from "./api.js";
import { badge, card, currency, duration, filter, h, link, moment, note, number, table } from "./dom.js";

const SHOWN_TIERS = 3;
const LEVELS = ["normal", "busy", "heavy", "severe", "overloaded", "down"];

const tierName = (tier) =>
  Object.entries(tier).filter(([, level]) => level).map(([backend, level]) => `${backend}=${LEVELS[level]}`).join(",") || "normal";

const goalName = (goal) => goal.outputs.join(", ") + (goal.language ? ` (${goal.language})` : "");

const goalKey = (outputs, language) => JSON.stringify([outputs.toSorted(), language ?? null]);

// The plans that a run was served by: of its revision, for its outputs, in its language.
export const planLink = (run) =>
  link("plans", { workflow: run.workflow, revision: run.revision, goal: run.demanded.length > 0 && goalKey(run.demanded, run.planLanguage) });

// A goal goes by its outputs and language, or by its place in the bundle.
function chosenGoal(bundle, asked) {
  const find = (key) => bundle.goals.find((goal, at) => key === `${at}` || key === goalKey(goal.outputs, goal.language));
  const goal = find(asked ?? "0");
  if (goal) return [goal];
  const [outputs, language] = Array.isArray(parsed(asked)) ? parsed(asked) : [];
  const whole = Array.isArray(outputs) && find(goalKey(bundle.goals[0].outputs, language));
  if (!whole) throw new Error(`Revision ${bundle.revision} has no plan for ${asked}.`);
  return [whole, `No plan was compiled for just ${outputs.join(", ")}. The router made one from the plan below, which is for all outputs, so the run's own steps say what it used.`];
}

// The revisions of each workflow that routers have reported in the last minute. Undefined without the right to ask.
async function served() {
  const digest = await get("overview", { since: Date.now() / 1000 - 60 }).catch(unlessRefused);
  return digest && new Map(digest.groups.map(({ name, revisions }) => [name, revisions]));
}

// An earlier revision may be served again, so what routers report counts before what was published last.
function standing(bundle, latest, serving) {
  const now = serving?.get(bundle.name) ?? [];
  if (now.includes(bundle.revision)) return null;
  const current = now[0] ?? latest?.revision ?? bundle.revision;
  return [
    current !== bundle.revision && warning("This revision was superseded by ",
      h("a", { href: link("plans", { workflow: bundle.name, revision: current }) }, current), "."),
    serving && !now.length && warning("No router reports that it serves this workflow now. It may have been removed, or its routers may be stopped or of an earlier release."),
  ];
}

const warning = (...words) => h("p", { class: "notice" }, words);

export async function plansView(query) {
  const [{ bundles }, serving] = await Promise.all([get("bundles"), served()]);
  const isServed = ({ workflow }) => !serving || serving.get(workflow)?.length > 0;
  const asked = query.workflow ?? (bundles.find(isServed) ?? bundles[0])?.workflow;
  const latestOf = (name) => bundles.find((each) => each.workflow === name);
  const heading = (name) => h("h1", { "data-title": name && `Plans of ${name}` }, "Plans by tier");
  const workflows = (workflow) => filter("plans", { workflow }, "workflow", "Workflow",
    bundles.map((each) => [each.workflow, isServed(each) ? each.workflow : `${each.workflow} (not reported)`]));
  if (!asked && !query.revision) return [heading(), card(null, note("No router has sent a plan yet."))];
  if (!query.revision && !latestOf(asked)) {
    return [heading(), h("div", { class: "filters" }, workflows(asked)), card(null, h("p", { role: "alert" }, `No router has sent a plan of a workflow named "${asked}".`))];
  }
  const bundle = await get(`bundles/${encodeURIComponent(query.revision ?? latestOf(asked).revision)}`);
  const [goal, caveat] = chosenGoal(bundle, query.goal);
  const normal = bundle.plans[goal.plans[0]];
  const steps = bundle.workflow.steps.map(({ name }) => name).filter((name) => Object.hasOwn(normal.steps, name));
  const tiers = Map.groupBy(bundle.tiers, (tier, at) => goal.plans[at]);
  const rows = [...tiers].map(([at, same]) => {
    const badges = same.map(tierName).toSorted((a, b) => a.length - b.length).map((name) => badge(name, "quiet"));
    const names = [
      h("div", { class: "tiers" }, badges.slice(0, SHOWN_TIERS)),
      badges.length > SHOWN_TIERS && h("details", {},
        h("summary", {}, `${badges.length - SHOWN_TIERS} more`), h("div", { class: "tiers" }, badges.slice(SHOWN_TIERS))),
    ];
    const plan = bundle.plans[at];
    if (!plan) return [names, ...steps.map(() => "–"), badge("refused", "bad"), "–", "–"];
    const options = steps.map((step) => {
      const option = plan.steps[step] ?? "–";
      return option === normal.steps[step] ? option : badge(option, "warn");
    });
    return [names, ...options, number(plan.quality), duration(plan.latencySeconds), number(plan.cost)];
  });
  const keyOf = (each) => goalKey(each.outputs, each.language);
  return [
    heading(bundle.name),
    h("div", { class: "filters" },
      workflows(bundle.name),
      filter("plans", { ...query, goal: keyOf(goal) }, "goal", "Outputs", bundle.goals.map((each) => [keyOf(each), goalName(each)]))),
    standing(bundle, latestOf(bundle.name), serving),
    caveat && warning(caveat),
    card(null,
      h("div", { class: "records" }, table(["Tiers", ...steps, ">Quality", ">Latency", `>Cost (${currency})`], rows)),
      note(`Revision ${bundle.revision}, published on ${moment(bundle.publishedAt)}. Tiers that share a plan share a row, and a marked option differs from the normal plan. Figures are predictions for one run, with no queueing.`)),
  ];
}
