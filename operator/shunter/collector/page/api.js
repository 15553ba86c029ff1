// The routes of runs. A token is kept only for this tab, and never in the address.

export class NeedsToken extends Error {}

// In place of a workflow, for calls that named none.
export const UNTAGGED = "(untagged)";

const PATIENCE_SECONDS = 15;

export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (value) => sessionStorage.setItem("token", value),
  forget: () => sessionStorage.removeItem("token"),
};

// The namespace that the address names. It stands before the "#", so that every link keeps it.
export const namespace = new URLSearchParams(location.search).get("namespace") ?? "";
export const ALL = "*";

// What the server's latest reply said of it.
export const server = { offersNamespaces: false, headers: new Headers() };

export function get(path, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null && value !== ""));
  return send("GET", `${path}?${given}`);
}

// `body` is JSON as text. An error that the server answered with has its `code` and `status`.
export async function send(method, path, body, { seconds = PATIENCE_SECONDS } = {}) {
  const headers = token.get() ? { Authorization: `Bearer ${token.get()}` } : {};
  if (namespace) headers["Shunter-Namespace"] = encodeURIComponent(namespace);
  if (method !== "GET") headers["Content-Type"] = "application/json";
  const [reply, text] = await exchange(`../v1/${path}`, { method, headers, body }, seconds);
  if (reply.status < 500) {
    Object.assign(server, { offersNamespaces: reply.headers.has("Shunter-Access"), headers: reply.headers });
  }
  if (reply.status === 401) throw new NeedsToken();
  const answer = parsed(text);
  if (reply.ok && answer) return answer;
  const { code, message = `The server answered ${reply.status}, with nothing that this page can read.` } = answer?.error ?? {};
  const words = code === "namespace_required" ? "Enter one namespace above. The overview and costs can also be shown for all, as *." : message;
  throw Object.assign(new Error(words), { code, status: reply.status });
}

// For a request that a view can do without: a refusal gives undefined, and any other fault stands.
export const unlessRefused = (error) => (error.status < 500 ? undefined : Promise.reject(error));

async function exchange(url, options, seconds) {
  const stop = new AbortController();
  const timer = setTimeout(() => stop.abort(), seconds * 1000);
  try {
    const reply = await fetch(url, { ...options, signal: stop.signal });
    return [reply, await reply.text()];
  } catch {
    throw new Error(stop.signal.aborted ? `The server did not answer within ${seconds} seconds.` : "The server cannot be reached.");
  } finally {
    clearTimeout(timer);
  }
}

// Undefined if it is not JSON.
export function parsed(text) {
  try {
    return JSON.parse(text, exact);
  } catch {
    return undefined;
  }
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
