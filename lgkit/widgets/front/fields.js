// Fields for named values. What is typed in one is kept as a draft, which outlives its element.

import { html } from "./dom.js";
import { drafted, field } from "./forms.js";

/** A label and a field. Enter in the field clicks `submit`; without one, it cannot be edited. */
export function valueField({ name, kind, text, hint }, drafts, key, submit) {
  const label = html("span.term", name);
  if (!submit || kind === "fixed")
    return html("div.named", label, html("code.fixed", text || hint || '""'));
  const choices = ["True", "False"].map((word) => html("option", word));
  const input =
    kind === "bool"
      ? html("select", { "aria-label": name }, choices)
      : field(`textarea.field.${kind === "text" ? "" : "code"}`, name, submit);
  input.value = text;
  if (hint) input.placeholder = hint;
  return html("label.named", label, drafted(input, drafts, key));
}

/** The `[position, text]` of each field that has a draft. */
export function edits(keys, drafts) {
  return keys.flatMap((key, position) => (drafts.has(key) ? [[position, drafts.get(key)]] : []));
}
