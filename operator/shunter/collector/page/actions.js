// What a person can do about a run that has ended: judge its answer, ask for attribution, and replay a step.

import { NeedsToken, UNTAGGED, get, send } from "./api.js";
import { cost, h, moment, note, refresh, runLink } from "./dom.js";
import { actionForm, command, mayNot, valueField } from "./forms.js";

const POLL_SECONDS = [0.25, 3];
const LOST_SECONDS = 1800;
const SHOWN_REPLAYS = 5;

const pathOf = (run, rest) => `runs/${encodeURIComponent(run.id)}/${rest}`;
const part = (title, ...children) => h("div", {}, h("h3", {}, title), children);

// The run is shown even if this part cannot be.
export async function runActions(run, bundle) {
  if (run.replayOf) return null;
  const body = await Promise.all([get("rights"), get(pathOf(run, "tasks"))]).then(
    ([rights, standing]) => offered(run, rights, standing, bundle || null),
    (error) => h("p", { role: "alert" }, `The actions cannot be shown. ${error.message}`));
  return h("section", { class: "card", id: "actions" }, h("h2", {}, "Actions"), body);
}

function offered(run, rights, standing, bundle) {
  if (!rights.update) return mayNot(rights, "mark an answer, ask for attribution or replay a step");
  const blame = h("div", { role: "status" });
  const replays = h("div", { role: "status" });
  let timer;
  const follow = (now, pause = POLL_SECONDS[0]) => {
    const of = (kind) => now.tasks.filter((task) => task.kind === kind);
    const [asked] = of("attribution").slice(-1);
    fill(blame, asked && attributionState(run, rights, now, asked));
    fill(replays, of("replay").slice(-SHOWN_REPLAYS).reverse().map((task) => replayState(task, now)));
    clearTimeout(timer);
    if (!now.tasks.some((task) => !task.outcome && !isLost(task, now))) return;
    timer = setTimeout(async () => {
      if (!view.isConnected) return;
      const next = await get(pathOf(run, "tasks")).catch((error) => (error instanceof NeedsToken || error.status < 500 ? null : now));
      if (!next || (asked && !next.tasks.some((task) => task.kind === "attribution"))) refresh();
      else follow(next, Math.min(2 * pause, POLL_SECONDS[1]));
    }, pause * 1000);
  };
  const ask = async (task) => follow(await send("POST", pathOf(run, "tasks"), JSON.stringify(task)));
  const view = h("div", { class: "columns thin" },
    part("Feedback", feedback(run, rights, bundle)),
    part("Attribution", attribution(run, ask), blame),
    part("Replay", replay(run, rights, standing, bundle, ask), replays));
  follow(standing);
  return view;
}

// Only a change is put in, so that a screen reader says it once and a link keeps its focus.
function fill(place, content) {
  const fresh = h("div", {}, content);
  if (!fresh.isEqualNode(place.firstChild)) place.replaceChildren(fresh);
}

const isLost = (task, { now }) => task.takenAt != null && now - task.takenAt > LOST_SECONDS;

function feedback(run, rights, bundle) {
  if (run.status !== "succeeded") return note("The run gave no answer to judge.");
  const mustRedact = !bundle || bundle.workflow.capture?.redactPatterns?.length > 0;
  const onlyARouter = run.content && mustRedact && !rights.throughRouter;
  const names = run.content && !onlyARouter ? run.demanded : [];
  const fields = names.map((name) => [name, valueField(`Expected ${name}`, run.content.outputs?.[name], run.feedback?.expected?.[name])]);
  const act = async (button) => {
    const ok = button.name === "right";
    const given = ok ? [] : fields.map(([name, field]) => [name, field.read()]).filter(([, value]) => value !== undefined);
    await send("POST", pathOf(run, "feedback"), JSON.stringify({ ok, expected: given.length ? Object.fromEntries(given) : undefined }));
    refresh();
  };
  const said = JSON.stringify({ ok: false, expected: { [run.demanded[0] ?? "OUTPUT"]: "VALUE" } });
  return actionForm(act,
    run.feedback && h("p", {}, `The answer is marked ${run.feedback.ok ? "right" : "wrong"}.`),
    fields.map(([, field]) => field.element),
    h("div", { class: "buttons" }, h("button", { name: "wrong" }, "Mark wrong"), h("button", { name: "right" }, "Mark right")),
    !run.content && note("An expected value is content, which this run lacks or you may not read."),
    onlyARouter && [
      note("An expected value may have to be redacted, which only a router can do. To give one, send this to a router:"),
      command({ throughRouter: true }, "curl", `http://127.0.0.1:8700/v1/${pathOf(run, "feedback")}`, "-d", said),
    ]);
}

function attribution(run, ask) {
  if (run.attribution) return note("The run has its attribution. Feedback that changes how it failed withdraws that.");
  if (!run.failure) return note("Only a failed run is attributed. If its answer is wrong, mark it so first.");
  return actionForm(() => ask({ kind: "attribution" }),
    note("No step has been blamed yet. Finding one may call models."),
    h("div", { class: "buttons" }, h("button", { name: "attribute" }, "Ask for attribution")));
}

function attributionState(run, rights, standing, task) {
  const byHand = command(rights, "shunter", "blame", run.id);
  if (task.takenAt != null) {
    return [h("p", {}, `Work on it began ${moment(task.takenAt)}. If an outage stops it, this shows the cause:`), byHand];
  }
  if (rights.throughRouter) return h("p", {}, "Asked. It begins once no backend has a queue.");
  return standing.jobSeenAt == null
    ? [h("p", {}, "Asked, but no attribution job has run in this namespace within a week. Add it to the chart's attribution.namespaces, or run:"), byHand]
    : [h("p", {}, `Asked. The attribution job, which last ran ${moment(standing.jobSeenAt)}, takes this run first. To have it now, run:`), byHand];
}

function replay(run, rights, standing, bundle, ask) {
  const steps = run.steps.filter((step) => step.startSeconds != null && !step.given && ["llm", "http", "mcp"].includes(step.kind));
  if (run.byApplication || run.workflow === UNTAGGED) return note("The application made this run's calls, so a router cannot make them again.");
  if (rights.content && !run.content) return note("A replay needs the run's content. Set ", h("code", {}, "spec.capture.content: true"), " to keep it.");
  if (!steps.length) return note("No step of this run called a model or a tool.");
  const first = steps.find(({ name }) => name === run.attribution?.step) ?? steps.find(({ status }) => status === "failed") ?? steps[0];
  if (!standing.routers) {
    return [
      note(`Only a router can replay, and none that serves ${run.workflow} has reported in the last minute. At one, run:`),
      command(rights, "shunter", "runs", "replay", run.id, "--step", first.name),
    ];
  }
  const option = h("select", { name: "replay-option" });
  const step = h("select", { name: "replay-step", onchange: () => offer() },
    steps.map(({ name }) => h("option", { value: name, selected: name === first.name }, name)));
  const offer = () => {
    const menus = bundle?.stepMenus;
    const menu = bundle?.menus[menus[run.planLanguage]?.[step.value] ?? menus["*"][step.value]] ?? [];
    const keys = menu.map(({ backend, verifier }) => (verifier ? `${backend}+${verifier}` : backend));
    option.replaceChildren(h("option", { value: "" }, "The strongest"), ...keys.map((key) => h("option", { value: key }, key)));
    option.disabled = !keys.length;
  };
  offer();
  return actionForm(() => ask({ kind: "replay", replay: { step: step.value, option: option.value || undefined } }),
    h("div", { class: "buttons" }, h("label", {}, "Step to replay", step), h("label", {}, "Run it on", option), h("button", { name: "replay" }, "Replay")),
    note("It pays for its model calls, and sends no write."));
}

export function offerToReplay(name) {
  const step = document.querySelector("[name=replay-step]");
  if (!step || step.value === name || ![...step.options].some(({ value }) => value === name)) return;
  step.value = name;
  step.dispatchEvent(new Event("change"));
}

function replayState(task, standing) {
  const { replayed, refusal } = task.outcome ?? {};
  const option = replayed?.option ?? task.replay.option;
  const what = `${task.replay.step ?? "Every step"}${option ? ` on ${option}` : ""}: `;
  if (refusal) return h("p", { class: "refused" }, what, `not replayed, because ${refusal}.`);
  if (!replayed) return h("p", {}, what, isLost(task, standing) ? "its router never answered." : task.takenAt == null ? "waiting for a router…" : "running…");
  const findings = [
    replayed.status !== "succeeded"
      ? `it failed with ${replayed.errorCode}`
      : replayed.changedOutputs.length ? `it changed the output ${replayed.changedOutputs.join(", ")}` : "it gave the same answer",
    replayed.failedChecks.length && `failed the check of ${replayed.failedChecks.join(", ")}`,
    `cost ${cost(replayed.cost)}`,
  ];
  return h("p", {}, what, `${findings.filter(Boolean).join(", and ")}. `, h("a", { href: runLink(replayed.id) }, "Open the replay"));
}
