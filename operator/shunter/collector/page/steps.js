// A run's steps, beside the details of the chosen one. The address names that step.

import { offerToReplay } from "./actions.js";
import { card, h, note, runLink } from "./dom.js";
import { graph, timeline } from "./graph.js";
import { withoutPlumbing } from "./plumbing.js";
import { stepDetail } from "./step.js";

const MOVES = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1, Home: -Infinity, End: Infinity };

const mostTelling = ({ steps, attribution }) =>
  steps.find((step) => step.name === attribution?.step)
  ?? steps.find((step) => step.status === "failed")
  ?? steps.findLast((step) => step.startSeconds != null && step.kind !== "value")
  ?? steps[0];

// Scrolls its own list, and never the page.
function reveal(element) {
  const list = element.closest(".steps");
  const [inner, outer] = [element, list].map((each) => each.getBoundingClientRect());
  if (inner.top < outer.top || inner.bottom > outer.bottom) list.scrollTop += inner.top - outer.top - (outer.height - inner.height) / 2;
  if (inner.left < outer.left || inner.right > outer.right) list.scrollLeft += inner.left - outer.left - (outer.width - inner.width) / 2;
}

export function stepsOf(whole, bundle, query) {
  const run = { ...whole, steps: withoutPlumbing(whole, query.step) };
  const hidden = whole.steps.length - run.steps.length;
  if (!run.steps.length) return null;
  const byName = new Map(run.steps.map((step) => [step.name, step]));
  let chosen = byName.get(query.step) ?? mostTelling(run);
  const detail = h("section", { class: "card", id: "step", tabindex: 0, "aria-label": "The chosen step" });
  const lanes = h("div", {}, timeline(run, run.steps, chosen));
  const found = h("span", { class: "muted beside", role: "status" },
    query.step && !byName.has(query.step) && `The run has no step "${query.step}".`);

  // Each list is one stop for Tab, and the arrow keys move within it.
  const markChosen = () => {
    for (const list of view.querySelectorAll(".steps")) {
      const all = [...list.querySelectorAll("[data-step]")];
      const stop = all.find((each) => each.dataset.step === chosen.name) ?? all[0];
      for (const each of all) {
        each.classList.toggle("chosen", each.dataset.step === chosen.name);
        each.ariaCurrent = each.dataset.step === chosen.name ? "true" : null;
        each.tabIndex = each === stop ? 0 : -1;
      }
      if (stop) reveal(stop);
    }
  };
  const showChosen = () => {
    detail.replaceChildren(h("div", {}, stepDetail(chosen, whole, bundle)));
    detail.scrollTop = 0;
    markChosen();
  };
  const choose = (name) => {
    chosen = byName.get(name);
    history.replaceState(null, "", runLink(run.id, { step: name }));
    showChosen();
    offerToReplay(name);
  };
  const onclick = ({ target }) => {
    const name = target.closest("[data-step]")?.dataset.step;
    if (name) choose(name);
  };
  const onkeydown = (event) => {
    const from = event.target.closest("[data-step]");
    if (!from || event.altKey || !(event.key in MOVES || ["Enter", " "].includes(event.key))) return;
    event.preventDefault();
    const all = [...from.closest(".steps").querySelectorAll("[data-step]")];
    const to = all[Math.min(all.length - 1, Math.max(0, all.indexOf(from) + (MOVES[event.key] ?? 0)))];
    choose(to.dataset.step);
    to.focus();
  };
  const matching = () => run.steps.filter((step) => `${step.name} ${step.status}`.toLowerCase().includes(search.value.trim().toLowerCase()));
  const oninput = () => {
    const listed = matching();
    const names = new Set(listed.map((step) => step.name));
    lanes.replaceChildren(timeline(run, listed, chosen));
    for (const node of view.querySelectorAll(".node")) node.classList.toggle("unmatched", !names.has(node.dataset.step));
    found.textContent = search.value.trim() && `${listed.length} of ${run.steps.length} steps`;
    markChosen();
  };
  const onsubmit = (event) => {
    event.preventDefault();
    const step = byName.get(search.value.trim()) ?? matching()[0];
    if (step) choose(step.name);
  };
  const search = h("input", { type: "search", name: "step", placeholder: "Find a step", "aria-label": "Find a step", autocomplete: "off", oninput });
  const view = h("div", { class: "beside-details", "data-run": run.id, onclick, onkeydown },
    h("div", { class: "view" },
      card("Graph", graph(run),
        hidden > 0 && note(`Steps that only pass values to and from a called workflow are left out: ${hidden} of ${whole.steps.length}.`)),
      card(null, h("form", { class: "filters heading", onsubmit }, h("h2", {}, "Timeline"), found, search), lanes)),
    detail);
  showChosen();
  const isRedrawn = document.querySelector(".beside-details")?.dataset.run === run.id;
  requestAnimationFrame(() => {
    markChosen(); // only now has it a size
    if (query.step) offerToReplay(query.step);
    if (byName.has(query.step) && !isRedrawn) view.scrollIntoView({ block: "nearest" });
  });
  return view;
}
