// What the actions share: a form that says how it went, and the command for what the page cannot do.

import { NeedsToken, namespace, parsed } from "./api.js";
import { h, note, refresh } from "./dom.js";

// `act` is given the button that was pressed. While it works, or while there is a draft, no refresh redraws the form.
export function actionForm(act, ...children) {
  const trouble = h("div");
  let working = false;
  const onsubmit = async (event) => {
    event.preventDefault();
    if (working) return;
    working = form.ariaBusy = true;
    form.toggleAttribute("data-editing", true);
    trouble.replaceChildren();
    try {
      await act(event.submitter);
      form.removeAttribute("data-editing");
    } catch (error) {
      if (error instanceof NeedsToken) refresh();
      else trouble.replaceChildren(h("p", { role: "alert" }, error.message));
    }
    working = form.ariaBusy = false;
  };
  const oninput = () => form.toggleAttribute("data-editing", true);
  // By the second click of a double one, the next approval may have moved under the pointer.
  const onclick = (event) => event.detail > 1 && event.target.matches("button") && event.preventDefault();
  const form = h("form", { class: "action", onsubmit, oninput, onclick }, children, trouble);
  return form;
}

// A value is typed as plain text if the one that it replaces is text, and otherwise as JSON.
export function valueField(label, like, initial) {
  const isText = like == null || typeof like === "string";
  const written = initial === undefined ? "" : typeof initial === "string" && isText ? initial : JSON.stringify(initial, null, 2);
  const area = h("textarea", { rows: 2, dir: "auto" }, written);
  return {
    element: h("label", {}, `${label}${isText ? "" : ", as JSON"}`, area),
    isChanged: () => area.value !== area.defaultValue.replace(/\r\n?/g, "\n"),
    read() {
      if (!area.value.trim()) return undefined;
      const value = isText ? area.value : parsed(area.value);
      if (value === undefined) throw new Error(`${label} must be JSON, such as 12, "text" or {"key": true}.`);
      return value;
    },
  };
}

const quoted = (word) => (/^[\w./:=@-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

// A command for a router. In a cluster, one runs beside each of the team's pods.
export function command(rights, ...words) {
  const inPod = ["kubectl", ...(namespace ? ["-n", namespace] : []), "exec", "POD", "-c", "shunter", "--"];
  return h("pre", { tabindex: 0 }, [...(rights.throughRouter ? [] : inPod), ...words].map(quoted).join(" "));
}

export const mayNot = (rights, what) =>
  note(`${rights.name ?? "This token"} may only read here. To ${what}, you need the right to update `, h("code", {}, "runs.shunter.dev"), ", which the role edit has.");
