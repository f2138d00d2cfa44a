// The fork form. What is typed goes to the kernel as it is, and is read there. Until a fork is made
// of it, it is kept as the draft of its place, wherever the cursor goes.

import { button, disableFor, focusIn, html, obstacle, offer, watch } from "./dom.js";
import { field, refusalLine, submitButton } from "./forms.js";

const NO_EDIT = "";

/** Asks whether a reworded message is to be forked where it was added. */
function offerLine(act, submit) {
  let view;
  const text = html("div");
  const there = submitButton("primary", "", () => submit({ ...view.offer, settled: true }));
  const here = submitButton("", "", () => submit({ settled: true }));
  const cancel = submitButton("", "Cancel", () => act({ do: "cancel" }));
  const row = html("div.row", there, here, cancel);
  const element = html("div.offer", { role: "group", "aria-label": "Where to fork" }, text, row);
  const draw = watch(["offer"], ({ offer: earlier, cursor }) => {
    element.hidden = !earlier;
    if (!earlier) return;
    text.textContent = `This message was added at #${earlier.at}. Fork there to get new replies to it. A fork here keeps the old ones.`;
    there.textContent = `Fork from #${earlier.at}`;
    here.textContent = `Fork here, at #${cursor.at}`;
    if (element.closest(".lgk")?.contains(focusIn(element))) there.focus({ preventScroll: true });
  });
  return {
    element,
    update(latest, blocked) {
      view = latest;
      draw(view);
      for (const go of [there, here]) disableFor(go, blocked);
    },
  };
}

export function forkForm(act) {
  const drafts = new Map();
  let view, sent, wanted, shown;
  const key = () => JSON.stringify([view.crumbs, view.editor.place]);
  const submit = (where) => {
    const here = { at: view.cursor.at, place: view.editor.place };
    act({ do: "fork", ...here, text: value.value, name: name.value, ...where });
  };
  const label = html("span.lead");
  const places = html("select", {
    "aria-label": "Value to edit",
    onchange: () =>
      act({ do: "edit", place: places.value === NO_EDIT ? null : Number(places.value) }),
  });
  const go = submitButton("", "Fork", submit);
  const value = field("textarea.field.code", "New value", go);
  const name = field("input.field.name", "Branch name", go);
  name.placeholder = "branch name";
  const discard = () => {
    drafts.delete(key());
    showValue();
    value.dispatchEvent(new Event("input"));
  };
  const reset = button("link.lead", discard, { title: "Put back the present value" }, "reset");
  const refusal = refusalLine("fork", value);
  const earlier = offerLine(act, submit);

  function showValue() {
    const text = drafts.get(key()) ?? view.editor.text;
    if (value.value !== text) value.value = text;
    reset.hidden = !drafts.has(key());
  }
  value.addEventListener("input", () => {
    if (value.value === view.editor.text) drafts.delete(key());
    else drafts.set(key(), value.value);
    if (value.value === view.editor.text || reset.hidden) showValue();
  });
  const draw = watch(["editor", "cursor", "crumbs"], ({ editor, cursor }) => {
    label.textContent = `Fork from #${cursor.at}`;
    wanted = shown = String(editor.place ?? NO_EDIT);
    offer(places, [...editor.choices, [NO_EDIT, "(no edit)"]], shown);
    value.disabled = editor.place == null;
    value.placeholder = editor.hint;
    showValue();
  });
  const ended = html("p.ended", "The run ends here. For a node to see your edit, go back first.");
  const codeless = html("p.codeless");
  const rows = html(
    "div.rows",
    html("div.row", label, places),
    html("div.row", value, reset, name, go),
  );
  return {
    element: html("div.fork", ended, codeless, rows, refusal.element, earlier.element),
    /** Until the kernel sends this place's value, input waits. */
    expect(place) {
      wanted = String(place ?? NO_EDIT);
    },
    /** Called when a fork is asked for. Once it has been made, the fields are emptied. */
    sending() {
      sent = key();
    },
    /** Called when the user picks a value in a tab. */
    focus() {
      value.disabled = false;
      value.focus({ preventScroll: true });
    },
    update(latest, waiting) {
      view = latest;
      draw(view);
      refusal.update(view);
      if (view.status.kind !== "running") codeless.textContent = view.cannot.fork ?? "";
      codeless.hidden = !codeless.textContent;
      ended.hidden = view.status.kind !== "done" || !codeless.hidden || Boolean(view.offer);
      value.readOnly = wanted !== shown;
      const blocked = obstacle(view, "fork", waiting || value.readOnly);
      disableFor(go, blocked);
      earlier.update(view, blocked);
      if (!sent || waiting) return;
      if (!view.refusal && !view.consent && !view.offer) {
        drafts.delete(sent);
        name.value = "";
        showValue();
      }
      sent = undefined;
    },
  };
}
