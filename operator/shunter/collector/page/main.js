// Shows the view that the address names.

import { ALL, NeedsToken, namespace, server, token } from "./api.js";
import { costsView } from "./costs.js";
import { card, h, note } from "./dom.js";
import { failuresView, runsView } from "./lists.js";
import { plansView } from "./plans.js";
import { runView } from "./run.js";

const VIEWS = new Map([["runs", runsView], ["failures", failuresView], ["plans", plansView], ["costs", costsView]]);
const main = document.querySelector("main");
const signOut = document.getElementById("sign-out");
const chooser = document.getElementById("chooser");
let latest = 0;

async function show() {
  const turn = ++latest;
  const [path, search] = location.hash.replace(/^#\/?/, "").split("?");
  const [first, run] = path.split("/");
  const name = VIEWS.has(first) ? first : "runs";
  const query = Object.fromEntries(new URLSearchParams(search));
  main.setAttribute("aria-busy", "true");
  let content;
  try {
    content = await (name === "runs" && run ? runView(decodeURIComponent(run)) : VIEWS.get(name)(query));
  } catch (error) {
    content = error instanceof NeedsToken ? signIn() : card("This cannot be shown", h("p", { role: "alert" }, error.message));
  }
  if (turn !== latest) return;
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.hash === `#/${name}` ? "page" : null;
  const focused = document.activeElement?.name;
  signOut.hidden = !token.get();
  chooser.hidden = !(server.offersNamespaces || namespace);
  main.replaceChildren(h("div", { class: "view" }, content));
  main.removeAttribute("aria-busy");
  if (focused) document.getElementsByName(focused)[0]?.focus();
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
    "Sign in",
    note("A token shows the runs of its own namespace. Make one with:"),
    h("pre", {}, "kubectl --namespace NAMESPACE create token default --audience shunter"),
    server.offersNamespaces && note("Your own token for the cluster shows what your roles allow."),
    h("form", { class: "filters", onsubmit }, h("label", {}, "Token", field), h("button", {}, "Sign in")),
    refused && h("p", { role: "alert" }, "That token was refused. It may have expired."),
  ));
}

signOut.addEventListener("click", () => {
  token.forget();
  show();
});
chooser.elements.namespace.value = namespace;
chooser.addEventListener("submit", (event) => {
  event.preventDefault();
  const chosen = chooser.elements.namespace.value.trim();
  const view = chosen === ALL ? "#/costs" : location.hash.match(/^#\/\w+/)?.[0] ?? "";
  location.assign(`?${new URLSearchParams({ namespace: chosen })}${view}`);
});
addEventListener("hashchange", show);
show();
