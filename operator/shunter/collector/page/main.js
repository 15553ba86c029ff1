// Shows the view that the address names, and keeps it fresh.

import { ALL, NeedsToken, namespace, server, token } from "./api.js";
import { costsView } from "./costs.js";
import { card, h, note, timeOfDay } from "./dom.js";
import { failuresView } from "./failures.js";
import { overviewView } from "./overview.js";
import { plansView } from "./plans.js";
import { runView } from "./run.js";
import { runsView } from "./runs.js";
import { waitingView } from "./waiting.js";

const REFRESH_SECONDS = 15;
const VIEWS = new Map([
  ["overview", overviewView], ["runs", runsView], ["waiting", waitingView], ["failures", failuresView], ["plans", plansView], ["costs", costsView],
]);
const IN_USE = `[data-editing], details[open], input:focus, textarea:focus${CSS.supports("selector(:open)") ? ", select:open" : ""}`;

const main = document.querySelector("main");
const signOut = document.getElementById("sign-out");
const chooser = document.getElementById("chooser");
const updated = h("span");
const trouble = h("span");
const freshness = h("div", { class: "freshness muted" }, trouble, updated, h("button", { name: "refresh", onclick: () => show() }, "Refresh"));
let latest = 0;
let shown = {}; // the `address` and `path` of what is on the screen, and whether it is `live` data

function route() {
  const [path, search] = location.hash.replace(/^#\/?/, "").split(/\?(.*)/);
  const [first, run] = path.split("/");
  const name = first || "runs";
  const query = Object.fromEntries(new URLSearchParams(search));
  if (name === "runs" && run) return { name, path, draw: () => runView(decodeURIComponent(run), query) };
  const unknown = () => Promise.reject(new Error(`There is no screen "${name}".`));
  return { name, path, live: true, draw: () => (VIEWS.get(name) ?? unknown)(query) };
}

// A refresh that nobody asked for is `quiet`: it disturbs no one who is working in the view.
async function show({ quiet = false } = {}) {
  const turn = ++latest;
  const { name, path, live, draw } = route();
  const address = location.hash;
  if (!quiet) main.setAttribute("aria-busy", "true");
  let content;
  let fault;
  try {
    content = await draw();
  } catch (error) {
    fault = error;
  }
  if (turn !== latest) return;
  main.removeAttribute("aria-busy");
  signOut.hidden = !token.get() || fault instanceof NeedsToken;
  chooser.hidden = !(server.offersNamespaces || namespace);
  if (fault && !(fault.status < 500 || fault instanceof NeedsToken) && shown.live && shown.address === address) {
    trouble.replaceChildren(h("span", { role: "alert" }, `${fault.message} What is shown may be out of date.`));
    freshness.lastChild.textContent = "Try again";
    return;
  }
  if (quiet && !fault && isInUse()) return;
  if (fault) content = fault instanceof NeedsToken ? signIn() : failure(fault);
  for (const tab of document.querySelectorAll("nav[aria-label=Screens] a")) tab.ariaCurrent = tab.hash === `#/${name}` ? "page" : null;
  const moved = shown.path != null && shown.path !== path;
  shown = { address, path, live: live && !fault };
  put(h("div", { class: "view" }, content), moved);
}

const isInUse = () => main.querySelector(IN_USE) || !getSelection().isCollapsed;

function put(view, moved) {
  const focused = main.contains(document.activeElement) && document.activeElement;
  const heading = view.querySelector("h1");
  document.title = [heading?.dataset.title ?? heading?.textContent, namespace, "Shunter"].filter(Boolean).join(" · ");
  trouble.replaceChildren();
  updated.textContent = `Updated ${timeOfDay(Date.now() / 1000)}`;
  freshness.lastChild.textContent = "Refresh";
  main.replaceChildren(...(shown.live ? [freshness] : []), view);
  if (moved) scrollTo(0, 0);
  if (moved || focused) ((!moved && twinOf(focused)) || main).focus({ preventScroll: true });
}

// What stands in the new view for the control that had the focus in the old.
function twinOf(control) {
  const key = ["name", "rel", "href", "data-step"].find((name) => control.hasAttribute(name));
  return key && main.querySelector(`${control.localName}[${key}="${CSS.escape(control.getAttribute(key))}"]`);
}

const failure = (error) => h("div", { class: "narrow" }, card(null,
  h("h1", {}, "This cannot be shown"),
  h("p", { role: "alert" }, error.message),
  h("p", {}, h("button", { name: "retry", onclick: () => show() }, "Try again"))));

async function keepFresh() {
  if (shown.live && !document.hidden && !main.ariaBusy && !isInUse()) await show({ quiet: true });
  setTimeout(keepFresh, REFRESH_SECONDS * 1000);
}

function signIn() {
  const refused = Boolean(token.get());
  token.forget();
  const field = h("input", { type: "password", name: "token", required: true, autocomplete: "off", pattern: "\\s*[!-~]+\\s*" });
  const onsubmit = (event) => {
    event.preventDefault();
    token.set(field.value.trim());
    show();
  };
  return h("div", { class: "narrow" }, card(
    null,
    h("h1", {}, "Sign in"),
    note("A token shows the runs of its own namespace. Make one with:"),
    h("pre", {}, "kubectl --namespace NAMESPACE create token default --audience shunter"),
    server.offersNamespaces && note("Your own token for the cluster shows what your roles allow."),
    h("form", { class: "filters", onsubmit }, h("label", {}, "Token", field), h("button", {}, "Sign in")),
    refused && h("p", { role: "alert" }, "That token was refused. It may have expired."),
  ));
}

signOut.addEventListener("click", () => {
  token.forget();
  shown.live = false;
  main.replaceChildren();
  show();
});
document.getElementById("skip").addEventListener("click", () => main.focus());
chooser.elements.namespace.value = namespace;
chooser.addEventListener("submit", (event) => {
  event.preventDefault();
  const chosen = chooser.elements.namespace.value.trim();
  const present = location.hash.match(/^#\/\w+/)?.[0] ?? "";
  const view = chosen === ALL && present !== "#/overview" ? "#/costs" : present;
  location.assign(`?${new URLSearchParams({ namespace: chosen })}${view}`);
});
addEventListener("hashchange", () => show());
addEventListener("refresh", () => show());
main.replaceChildren(h("p", { class: "note", role: "status" }, "Loading…"));
show();
setTimeout(keepFresh, REFRESH_SECONDS * 1000);
