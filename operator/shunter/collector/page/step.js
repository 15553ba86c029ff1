// One step's details: what it ran on, why it went as it did, and what it was asked and answered.

import { named, shown } from "./content.js";
import { TONES, badge, cost, duration, facts, h, note } from "./dom.js";
import { mark, option, status } from "./graph.js";
import { inputsAround } from "./plumbing.js";

const MARK_TONES = { blamed: "blame", redone: "warn", fallback: "warn", withheld: "warn" };

const code = (text) => h("code", {}, text);

export function stepDetail(step, run, bundle) {
  const model = (backend) => bundle?.backends?.[backend]?.model;
  const tag = mark(step, run);
  const other = step.answeredBy !== step.backend && step.answeredBy;
  const inputs = named(inputsAround(step, run));
  return [
    h("h2", {}, step.name, badge(status(step), TONES[step.status] ?? "quiet"), tag && badge(tag, MARK_TONES[tag] ?? "quiet"),
      step.truncated && badge("stopped at its token limit", "warn")),
    reasons(step, run).filter(Boolean).map((words) => h("p", { class: "notice" }, words)),
    facts([
      ["Agent", step.agent !== step.name && step.agent],
      [step.backend ? "Backend" : "Kind", option(step) ?? step.kind],
      ["Model", model(step.backend) ?? step.content?.model],
      ["API", step.content?.api],
      ["Verdict", step.verdict],
      ["Answered by", other && [other, model(other) && ` (${model(other)})`]],
      ["Plan would use", step.wouldUse],
      ["Tier", step.tier !== "normal" && step.tier],
      ["Time", step.seconds && duration(step.seconds)],
      ["Tokens", step.backend && `${step.inputTokens} in, ${step.outputTokens} out`],
      ["Cost", step.cost && cost(step.cost)],
      ["Calls", step.attempts > 1 && step.attempts],
      ["Iterations", step.iterations > 1 && step.iterations],
      ["Tool calls", step.toolCalls],
      ["Side effects", step.sideEffects && "yes"],
      ["Error", step.errorCode],
    ]),
    inputs.length > 0 && [h("h3", { class: "plain" }, "Inputs of its workflow"), inputs],
    step.content && content(step),
  ];
}

function reasons(step, run) {
  const [, loop, turn] = step.name.match(/^(.+?)__.*?\[(\d+)\]/) ?? [];
  return [
    step.status === "skipped" && (step.condition ? ["It was skipped, since its condition was false: ", code(step.condition)] : "Its condition was false."),
    step.status === "notDemanded" && "No output that was asked for needed it.",
    step.status === "cancelled" && [step.startSeconds == null ? "It never began, since " : "It was stopped, since ", whyCancelled(run), "."],
    ...Object.entries(step.failovers ?? {}).map(([backend, error]) => [`It failed over from ${backend}, which gave `, code(error), "."]),
    step.fallback && ["It failed with ", code(step.fallback), ", so its ", code("onError"), " gave its output."],
    step.given && "The caller supplied its output, so it did not run.",
    step.reused && "It did not run again. The replay reused what the original run recorded.",
    step.withheld && "A replay sends no side effect and asks no person, so this step was withheld.",
    step.cacheHits > 0 && (step.cacheHits > 1 ? `${step.cacheHits} of its answers came from the cache.` : "An answer came from the cache."),
    step.kind === "approval" && decision(step.content?.output),
    loop && `It belongs to turn ${turn} of the loop ${loop}, counting from 0.`,
  ];
}

function whyCancelled(run) {
  const failed = run.steps.find((step) => step.status === "failed" && step.errorCode === run.errorCode);
  if (failed) return [`step ${failed.name} failed with `, code(failed.errorCode)];
  if (run.status === "failed") return ["the run failed with ", code(run.errorCode ?? "an error")];
  return run.status === "cancelled" ? "the run was cancelled, or its caller went away" : "the run no longer needed it";
}

function decision(output) {
  if (typeof output?.approved !== "boolean") return null;
  if (output.timedOut) return "Nobody answered in time, which counts as a refusal.";
  return `It was ${output.approved ? "approved" : "refused"}${output.by ? ` by ${output.by}` : ""}.`;
}

function content({ content, iterations }) {
  const fields = (part, names, level) => names.map((field) => shown(part, field, level));
  const turns = content.turns ?? [];
  if (!turns.length) {
    return [iterations > 1 && (content.prompt || content.call) && note("Only the last prompt or call of this loop was recorded."),
      fields(content, ["prompt", "call", "output", "error", "request"])];
  }
  return [
    fields(content, ["error"]),
    turns.map((turn) => h("div", { class: "turn" },
      h("h3", {}, `${turn.item == null ? "Iteration" : "Item"} ${turn.index}`, !turn.ended && badge("did not end", "warn")),
      fields(turn, ["item", "prompt", "call", "output"], "h4"))),
    turns.length < iterations && note(`Only ${turns.length} of its ${iterations} turns were recorded one by one.`),
    fields(content, ["output"]),
  ];
}
