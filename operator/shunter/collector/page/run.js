// One run: how it ended, who is to blame, its steps, and its inputs and outputs.

import { runActions } from "./actions.js";
import { UNTAGGED, get, unlessRefused } from "./api.js";
import { named, shown } from "./content.js";
import { badge, card, clipped, cost, duration, facts, h, moment, note, number, outcome, runLink, said, table } from "./dom.js";
import { planLink } from "./plans.js";
import { runsTable } from "./runs.js";
import { stepsOf } from "./steps.js";
import { liveRunView, liveRunsTable } from "./waiting.js";

const PARTINGS = { none: "the same answer", tools: "other tool calls", value: "another answer", wording: "other words" };

export async function runView(id, query, { isKnownToHaveEnded = false } = {}) {
  const again = () => runView(id, query, { isKnownToHaveEnded: true }); // it may have ended since the first request
  const live = () => liveRunView(id, !isKnownToHaveEnded && again);
  let run;
  try {
    run = await get(`runs/${encodeURIComponent(id)}`);
  } catch (error) {
    if (error.code !== "run_not_found") throw error;
    return (id.length < 253 && await live()) || startingWith(id.replace(/(…|\.\.\.)$/, ""), query, error);
  }
  if (!run.demanded) return (await live()) ?? runView(id, query); // a router's word on a durable run, and no trajectory
  const [bundle, replayOutcome] = await Promise.all([bundleOf(run), outcomeOfReplay(run)]);
  const actions = await runActions(run, bundle); // first, since the steps expect to be on the screen by the next frame
  return [summary({ ...run, replayOutcome }), attribution(run), recovery(run), stepsOf(run, bundle, query), actions, runContent(run)];
}

async function startingWith(idPrefix, query, unknown) {
  if (!idPrefix || idPrefix.length >= 253) throw unknown;
  const [ended, live] = await Promise.all([get("runs", { idPrefix, replays: true }), get("live-runs", { idPrefix })]);
  const runs = [...ended.runs, ...live.runs];
  if (!runs.length) throw unknown;
  if (runs.length > 1) {
    return [
      h("h1", {}, `Runs whose ids begin with ${idPrefix}`),
      ended.runs.length > 0 && card(null, runsTable(ended.runs)),
      live.runs.length > 0 && card("Durable runs that have not ended", liveRunsTable(live, {})),
    ];
  }
  history.replaceState(null, "", runLink(runs[0].id, query));
  return runView(runs[0].id, query);
}

const bundleOf = (run) => run.workflow !== UNTAGGED && get(`bundles/${encodeURIComponent(run.revision)}`).catch(unlessRefused);

const outcomeOfReplay = (run) =>
  run.replayOf && get("runs", { idPrefix: run.id, since: run.startedAt, replays: true })
    .then(({ runs }) => runs.find(({ id }) => id === run.id)?.replayOutcome, unlessRefused);

function summary(run) {
  const ran = run.steps.filter((step) => step.startSeconds != null && !(step.given || step.reused || step.withheld)).length;
  const planned = run.workflow !== UNTAGGED;
  return [
    h("h1", { "data-title": `${run.replayOf ? "Replay" : "Run"} ${clipped(run.id, 9)} of ${run.workflow}` },
      run.workflow, h("span", { class: "mono muted id" }, run.id), outcome(run),
      run.replayOf && badge("replay", "quiet"), run.byApplication && badge("run by the application", "quiet")),
    facts([
      ["Started", moment(run.startedAt)],
      ["Time", duration(run.seconds)],
      ["Cost", cost(run.cost)],
      ["Steps run", `${ran} of ${run.steps.length}`],
      ["Cost avoided", run.avoided.cost && cost(run.avoided.cost)],
      ["Tier", planned && run.tier],
      ["Cause of the tier", planned && run.tier !== "normal" && run.tierReason],
      ["Language", run.language],
      ["Failed checks", run.failedChecks.join(", ")],
      ["Its plan would have stopped it", run.wouldStop && badge(run.wouldStop, "warn")],
      ["Plan", planned && h("a", { class: "mono", href: planLink(run) }, run.revision)],
      ["Replay of", run.replayOf && h("a", { class: "mono", href: runLink(run.replayOf) }, run.replayOf)],
    ]),
  ];
}

function attribution({ attribution: found }) {
  if (!found) return null;
  const saved = (replay) => (replay.saved == null ? "cannot tell" : replay.saved ? "saved the run" : "did not save it");
  const heading = found.step
    ? [`Step ${found.step} ${found.method === "comparison" ? "may have broken" : "broke"} the run`, found.confirmed ? badge("confirmed by replay", "blame") : badge(`unconfirmed, by ${found.method}`, "warn"),
        h("span", { class: "muted aside" }, [found.agent && `agent ${found.agent}`, `confidence ${number(found.confidence)}`,
          `${found.calls} model call${found.calls === 1 ? "" : "s"}`].filter(Boolean).join(" · "))]
    : "No step could be blamed";
  return h("section", { class: found.step ? "card accusation" : "card", id: "attribution" },
    h("h2", {}, heading),
    found.reason && h("p", {}, said(found.reason)),
    found.evidence.map((cited) => h("blockquote", {}, h("span", { class: "muted" }, `${cited.step}: `), said(cited.quote))),
    found.replays.length > 0 && h("p", { class: "tiers" }, found.replays.map((replay) =>
      h("span", { class: `badge ${replay.saved ? "good" : "quiet"}`, title: replay.note },
        `${replay.step}${replay.option ? ` on ${replay.option}` : ""}: ${saved(replay)}`))),
    found.comparisons.length > 0 && table(["Call", "Put to", "Result", "Recorded", "Its answer"],
      found.comparisons.map((one) => [one.step, one.backend, [PARTINGS[one.parting] ?? "cannot tell", one.note && `; ${one.note}`], said(one.recorded), said(one.answer)])),
    found.votes.length > 0 && table(["Evaluator", "Step", ">Confidence", "Reason"],
      found.votes.map((vote) => [vote.evaluator, vote.step ?? "abstains", number(vote.confidence), said(vote.reason)])));
}

function recovery({ repairs }) {
  const redone = (repair) => Object.entries(repair.redone).map(([step, choice]) => `${step} on ${choice}`).join(", ");
  return repairs.length > 0 && card("Recovery",
    repairs.map((repair) => h("p", {}, `${repair.rejectedBy} rejected its call, so the run redid ${redone(repair)}.`)));
}

function runContent({ content, feedback, workflow, byApplication }) {
  if (byApplication && content && !feedback) return null; // its content is all in its steps
  const verdict = feedback && [h("h3", {}, "Feedback", feedback.ok ? badge("right", "good") : badge("wrong", "bad")),
    feedback.expected && named(feedback.expected, "expected ")];
  const parts = [...(content ? ["inputs", "outputs", "error"] : []).map((field) => shown(content, field)), verdict];
  return card("Inputs and outputs",
    !content && note("Content is not captured, or your rights do not cover it. Set ",
      h("code", {}, workflow === UNTAGGED ? "--record content" : "spec.capture.content: true"), " to keep it."),
    h("div", { class: "columns thin" }, parts.filter(Boolean).map((part) => h("div", {}, part))));
}
