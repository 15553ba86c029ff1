// One run: who is to blame, its graph and timeline, and what each step was asked and answered.

import { UNTAGGED, get } from "./api.js";
import { TONES, badge, card, duration, facts, h, link, moment, note, number, outcome, table } from "./dom.js";
import { graph, option, status, timeline } from "./graph.js";

const PARTINGS = { none: "the same answer", tools: "other tool calls", value: "another answer", wording: "other words" };

export async function runView(id) {
  const run = await get(`runs/${encodeURIComponent(id)}`);
  if (["running", "waiting"].includes(run.status)) throw new Error(`The run is ${run.status}, and has no trajectory until it ends.`);
  const detail = h("section", { class: "card", id: "step" });
  const choose = (step) => {
    detail.replaceChildren(h("div", {}, stepDetail(step)));
    for (const each of view.querySelectorAll("[data-step]")) each.classList.toggle("chosen", each.dataset.step === step.name);
  };
  const view = h("div", { class: "view" },
    summary(run),
    attribution(run),
    card("Graph", graph(run, choose)),
    h("div", { class: "columns" }, h("div", { class: "view" }, card("Timeline", timeline(run, choose)), recovery(run)), detail),
    runContent(run));
  const first = run.steps.find((step) => step.name === run.attribution?.step)
    ?? run.steps.find((step) => step.status === "failed")
    ?? run.steps.findLast((step) => step.startSeconds != null)
    ?? run.steps[0];
  if (first) choose(first);
  return view;
}

function summary(run) {
  const ran = run.steps.filter((step) => step.startSeconds != null).length;
  const planned = run.workflow !== UNTAGGED;
  return [
    h("h1", {}, run.workflow, h("span", { class: "mono muted id" }, run.id), outcome(run),
      run.byApplication && badge("run by the application", "quiet")),
    facts([
      ["Started", moment(run.startedAt)],
      ["Time", duration(run.seconds)],
      ["Cost", number(run.cost)],
      ["Steps run", `${ran} of ${run.steps.length}`],
      ["Cost avoided", run.avoided.cost && number(run.avoided.cost)],
      ["Tier", planned && h("span", { title: run.tierReason }, run.tier)],
      ["Language", run.language],
      ["Failed checks", run.failedChecks.join(", ")],
      ["Its plan would have stopped it", run.wouldStop && badge(run.wouldStop, "warn")],
      ["Plan", planned && h("a", { class: "mono", href: link("plans", { workflow: run.workflow, revision: run.revision }) }, run.revision)],
      ["Replay of", run.replayOf && h("a", { class: "mono", href: link(`runs/${encodeURIComponent(run.replayOf)}`) }, run.replayOf)],
    ]),
  ];
}

function attribution({ attribution: found, failure, replayOf }) {
  if (!found) return failure && !replayOf && note("No step has been blamed yet. To ask now, run ", h("code", {}, "shunter blame"), " with this run's id.");
  const saved = (replay) => (replay.saved == null ? "cannot tell" : replay.saved ? "saved the run" : "did not save it");
  const heading = found.step
    ? [`Step ${found.step} ${found.method === "comparison" ? "may have broken" : "broke"} the run`, found.confirmed ? badge("confirmed by replay", "blame") : badge(`unconfirmed, by ${found.method}`, "warn"),
        h("span", { class: "muted aside" }, [found.agent && `agent ${found.agent}`, `confidence ${number(found.confidence)}`,
          `${found.calls} model call${found.calls === 1 ? "" : "s"}`].filter(Boolean).join(" · "))]
    : "No step could be blamed";
  return h("section", { class: found.step ? "card accusation" : "card", id: "attribution" },
    h("h2", {}, heading),
    found.reason && h("p", {}, found.reason),
    found.evidence.map((cited) => h("blockquote", {}, h("span", { class: "muted" }, `${cited.step}: `), cited.quote)),
    found.replays.length > 0 && h("p", { class: "tiers" }, found.replays.map((replay) =>
      h("span", { class: `badge ${replay.saved ? "good" : "quiet"}`, title: replay.note },
        `${replay.step}${replay.option ? ` on ${replay.option}` : ""}: ${saved(replay)}`))),
    found.comparisons.length > 0 && table(["Call", "Put to", "Result", "Recorded", "Its answer"],
      found.comparisons.map((one) => [one.step, one.backend, [PARTINGS[one.parting] ?? "cannot tell", one.note && `; ${one.note}`], one.recorded, one.answer])),
    found.votes.length > 0 && table(["Evaluator", "Step", ">Confidence", "Reason"],
      found.votes.map((vote) => [vote.evaluator, vote.step ?? "abstains", number(vote.confidence), vote.reason])));
}

function recovery({ repairs }) {
  const redone = (repair) => Object.entries(repair.redone).map(([step, choice]) => `${step} on ${choice}`).join(", ");
  return repairs.length > 0 && card("Recovery",
    repairs.map((repair) => h("p", {}, `${repair.rejectedBy} rejected its call, so the run redid ${redone(repair)}.`)));
}

function runContent({ content, feedback, workflow, byApplication }) {
  if (byApplication && content && !feedback) return null; // its content is all in its steps
  const verdict = feedback && [h("h3", {}, "Feedback", feedback.ok ? badge("right", "good") : badge("wrong", "bad")),
    feedback.expected && h("pre", {}, `expected ${asText(feedback.expected)}`)];
  const parts = [...(content ? ["inputs", "outputs", "error"] : []).map((field) => shown(content, field)), verdict];
  return card("Inputs and outputs",
    !content && note("Content is not captured. Set ", h("code", {}, workflow === UNTAGGED ? "--record content" : "spec.capture.content: true"), " to keep it."),
    h("div", { class: "columns thin" }, parts.filter(Boolean).map((part) => h("div", {}, part))));
}

function stepDetail(step) {
  return [
    h("h2", {}, step.name, badge(status(step), TONES[step.status] ?? "quiet"), step.truncated && badge("stopped at its token limit", "warn")),
    facts([
      ["Agent", step.agent],
      [step.backend ? "Model" : "Kind", option(step) ?? step.kind],
      ["API", step.content?.api],
      ["Verdict", step.verdict],
      ["Answered by", step.answeredBy !== step.backend && step.answeredBy],
      ["Plan would use", step.wouldUse],
      ["Tier", step.tier !== "normal" && step.tier],
      ["Tokens", step.backend && `${step.inputTokens} in, ${step.outputTokens} out`],
      ["Cost", step.cost && number(step.cost)],
      ["Calls", step.attempts > 1 && step.attempts],
      ["Iterations", step.iterations > 1 && step.iterations],
      ["Tool calls", step.toolCalls],
      ["Side effects", step.sideEffects && "yes"],
      ["Error", step.errorCode],
    ]),
    step.status === "skipped" && note("Its condition was false."),
    step.status === "notDemanded" && note("No output that was asked for needed it."),
    step.content && ["prompt", "call", "output", "error", "request"].map((field) => shown(step.content, field)),
  ];
}

const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

function shown(content, field) {
  const value = content[field];
  if (value == null) return null;
  const marks = ["cut", "redacted"].filter((mark) => content[mark].includes(field)).map((mark) => badge(mark, "warn"));
  const turn = (message) => {
    const { role, content: said, ...rest } = Object(message);
    const parts = [said, Object.keys(rest).length ? rest : null].filter((part) => part != null);
    return h("pre", {}, h("span", { class: "role" }, asText(role ?? "")), parts.map(asText).join("\n"));
  };
  return [h("h3", {}, field, marks), field === "prompt" && Array.isArray(value) ? value.map(turn) : h("pre", {}, asText(value))];
}
