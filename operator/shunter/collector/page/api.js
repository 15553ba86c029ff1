// The routes of runs. A token is kept only for this tab, and never in the address.

export class NeedsToken extends Error {}

// In place of a workflow, for calls that named none.
export const UNTAGGED = "(untagged)";

export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (value) => sessionStorage.setItem("token", value),
  forget: () => sessionStorage.removeItem("token"),
};

// The namespace that the address names. It stands before the "#", so that every link keeps it.
export const namespace = new URLSearchParams(location.search).get("namespace") ?? "";
export const ALL = "*";

// Whether the server lets people choose a namespace, as its latest reply said.
export const server = { offersNamespaces: false };

export async function get(path, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null && value !== ""));
  const headers = token.get() ? { Authorization: `Bearer ${token.get()}` } : {};
  if (namespace) headers["Shunter-Namespace"] = encodeURIComponent(namespace);
  const reply = await fetch(`../v1/${path}?${given}`, { headers }).catch(() => {
    throw new Error("the server cannot be reached");
  });
  server.offersNamespaces = reply.headers.has("Shunter-Access");
  if (reply.status === 401) throw new NeedsToken();
  if (reply.ok) return JSON.parse(await reply.text(), exact);
  const body = await reply.json().catch(() => null);
  if (body?.error?.code === "namespace_required") {
    throw new Error("Enter one namespace above. Costs can also be shown for all, as *.");
  }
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
