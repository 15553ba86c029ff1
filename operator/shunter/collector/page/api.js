// The routes of runs. A token is kept only for this tab, and never in the address.

export class NeedsToken extends Error {}

// In place of a workflow, for calls that named none.
export const UNTAGGED = "(untagged)";

export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (value) => sessionStorage.setItem("token", value),
  forget: () => sessionStorage.removeItem("token"),
};

export async function get(path, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null && value !== ""));
  const headers = token.get() ? { Authorization: `Bearer ${token.get()}` } : {};
  const reply = await fetch(`../v1/${path}?${given}`, { headers }).catch(() => {
    throw new Error("the server cannot be reached");
  });
  if (reply.status === 401) throw new NeedsToken();
  if (reply.ok) return JSON.parse(await reply.text(), exact);
  const body = await reply.json().catch(() => null);
  throw new Error(body?.error?.message ?? `the server answered ${reply.status}`);
}

// An order number of twenty digits must be shown as it was.
const exact = (key, value, context) =>
  Number.isInteger(value) && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source ?? "")
    ? JSON.rawJSON(context.source)
    : value;

export async function workflowChoices() {
  const { bundles } = await get("bundles");
  return [["", "All"], ...bundles.map(({ workflow }) => [workflow, workflow]), [UNTAGGED, UNTAGGED]];
}
