// Durable runs that have not ended, and the approvals that they wait for.

import { get, send } from "./api.js";
import { badge, card, filter, h, link, moment, note, refresh, runLink, said, table } from "./dom.js";
import { actionForm, command, mayNot, valueField } from "./forms.js";

const PAGE = 50;
const MOST_OF_A_RUN = 200;
const NEWS_SECONDS = 30;

let news = { at: 0 }; // what was last done, since its form has left the screen

function done(text, run) {
  news = { text, run, at: Date.now() };
  refresh();
}

const latestNews = () => Date.now() - news.at < NEWS_SECONDS * 1000 &&
  h("p", { class: "notice", role: "status" }, news.text, " ", h("a", { href: runLink(news.run) }, "Open the run"));

export async function waitingView(query) {
  const { workflow, after: cursor } = query;
  const [rights, live, { bundles }] = await Promise.all([get("rights"), get("live-runs", { workflow }), get("bundles")]);
  const open = rights.content && await get("approvals", { workflow, cursor, limit: PAGE });
  const paging = open && (query.after || open.next) && h("p", { class: "buttons" },
    query.after && h("a", { href: link("waiting", { ...query, after: "" }) }, "Oldest"),
    open.next && h("a", { href: link("waiting", { ...query, after: open.next }) }, "Newer"));
  return [
    h("h1", {}, "Waiting"),
    h("div", { class: "filters" }, filter("waiting", query, "workflow", "Workflow", [["", "All"], ...bundles.map((one) => [one.workflow, one.workflow])])),
    latestNews(),
    !rights.update && card(null, mayNot(rights, "answer an approval or cancel a run")),
    h("section", { class: "card", id: "approvals" }, h("h2", {}, "Approvals"), approvals(open, rights), paging),
    h("section", { class: "card", id: "live" }, h("h2", {}, "Durable runs that have not ended"), liveRunsTable(live, rights)),
  ];
}

// The screen of one durable run that has no trajectory, or null if there is no such run.
export async function liveRunView(id, ifEnded) {
  const [run] = (await get("live-runs", { run: id })).runs;
  if (!run) return null;
  if (run.endedAt && ifEnded) return ifEnded();
  const heading = h("h1", {}, run.workflow, h("span", { class: "mono muted id" }, run.id), state(run));
  const again = h("button", { name: "refresh", onclick: refresh }, "Refresh");
  if (run.endedAt) {
    return [
      heading,
      note(`It ended ${moment(run.endedAt)}, and has no trajectory. Either that is still on its way, or no router could finish the run.`),
      h("div", { class: "buttons" }, again),
    ];
  }
  const rights = await get("rights");
  const open = rights.content && await get("approvals", { run: id, limit: MOST_OF_A_RUN });
  return [
    heading,
    note(`It began ${moment(run.createdAt)}. Its steps are shown once it has ended.`),
    !rights.update && card(null, mayNot(rights, "answer an approval or cancel a run")),
    h("section", { class: "card", id: "approvals" }, h("h2", {}, "Approvals"), approvals(open, rights)),
    h("div", { class: "buttons" }, again, cancel(run, rights)),
  ];
}

function approvals(open, rights) {
  if (!open) return note("Approvals are content. To see them, you need the right to get ", h("code", {}, "runs/content"), ".");
  return open.approvals.length ? open.approvals.map((one) => approval(one, rights)) : note("No approval is waiting.");
}

function approval(one, rights) {
  const proposes = one.value != null;
  const field = proposes && rights.update && rights.throughRouter && valueField("Value", one.value, one.value);
  const act = async (button) => {
    const approved = button.value === "yes";
    const edited = approved && field && field.isChanged();
    const value = edited ? field.read() : undefined;
    if (edited && value == null) throw new Error("Value is empty. Give one, or reject.");
    const path = `runs/${encodeURIComponent(one.run)}/approvals/${encodeURIComponent(one.step)}`;
    await send("POST", path, JSON.stringify({ approved, value, by: rights.name }));
    done(`You ${approved ? "approved" : "rejected"} ${one.step} of ${one.workflow}.`, one.run);
  };
  return h("article", { class: "approval" },
    h("p", { class: "muted" }, `${one.workflow} / ${one.step} · run `, h("a", { class: "mono", href: runLink(one.run) }, one.run.slice(0, 8)),
      ` · asked ${moment(one.askedAt)}`, one.expiresAt && ` · times out ${moment(one.expiresAt)}`),
    h("p", { class: "question" }, said(one.prompt)),
    proposes && !field && h("pre", { tabindex: 0 }, said(typeof one.value === "string" ? one.value : JSON.stringify(one.value, null, 2))),
    rights.update && actionForm(act,
      field && field.element,
      h("div", { class: "buttons" }, h("button", { value: "yes" }, "Approve"), h("button", { value: "no" }, "Reject")),
      proposes && !field && h("details", {}, h("summary", {}, "Approve another value"),
        note("Only a router can check an edited value. At one, run:"),
        command(rights, "shunter", "approvals", "approve", one.run, one.step, "--value", "VALUE"))));
}

const state = (run) => (run.cancelAsked && !run.endedAt ? badge("cancelling", "warn") : badge(run.status, run.status === "running" ? "good" : "quiet"));

export function liveRunsTable(live, rights) {
  if (!live.runs.length) return note("There is none.");
  const rows = live.runs.map((run) => [
    h("a", { class: "mono", href: runLink(run.id), title: run.id }, run.id.slice(0, 8)),
    run.workflow, state(run), moment(run.createdAt), ...(rights.update ? [cancel(run, rights)] : []),
  ]);
  return [
    h("div", { class: "records" }, table(["Run", "Workflow", "Status", "Began", ...(rights.update ? ["Action"] : [])], rows)),
    live.more && note(`These are the oldest ${live.runs.length}. Choose a workflow to see others.`),
    live.runs.some((run) => run.cancelAsked) && note("A run that is cancelling ends when a router that serves its workflow takes it."),
  ];
}

function cancel(run, rights) {
  const act = async () => {
    if (!confirm(`Cancel run ${run.id} of ${run.workflow}? This cannot be undone.`)) return;
    const { status } = await send("POST", `runs/${encodeURIComponent(run.id)}/cancel`, "{}");
    const ended = ["succeeded", "failed"].includes(status);
    done(ended ? `The run of ${run.workflow} had already ${status}.` : `You cancelled a run of ${run.workflow}.`, run.id);
  };
  return rights.update && !run.cancelAsked && actionForm(act, h("button", {}, "Cancel run"));
}
