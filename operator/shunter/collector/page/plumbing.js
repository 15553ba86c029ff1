// The steps that only carry values into and out of a called workflow. The graph and the timeline leave them out.

const CARRIER = /^(.+)__(?:in|in__(\w+)|out__\w+|all)((?:\[\d+\])*)$/;

const carried = (step) => step.kind === "value" && step.name.match(CARRIER);

// The others, each reading through those that are left out. One that failed, is blamed or is `kept` stays.
export function withoutPlumbing(run, kept) {
  const stays = (step) => !carried(step) || step.status === "failed" || [kept, run.attribution?.step].includes(step.name);
  const hidden = new Map(run.steps.filter((step) => !stays(step)).map((step) => [step.name, step]));
  return run.steps.filter(stays).map((step) => {
    const reads = new Set(step.reads);
    for (const name of reads) for (const further of hidden.get(name)?.reads ?? []) reads.add(further);
    return { ...step, reads: [...reads].filter((name) => !hidden.has(name)) };
  });
}

// By name, the inputs of the call or the turn that a step belongs to, as far as they were captured.
export function inputsAround(step, run) {
  const [, caller, turns] = step.name.match(/^(.+)__[^[]+((?:\[\d+\])*)$/) ?? [];
  return Object.fromEntries(run.steps.flatMap((other) => {
    const [, of, input, its] = carried(other) || [];
    return input && of === caller && its === turns && other.content?.output != null ? [[input, other.content.output]] : [];
  }));
}
