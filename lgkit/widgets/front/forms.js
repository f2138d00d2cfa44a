// The fork and question forms. What is typed goes to the kernel as it is, and is read there.

import { button, enable, fill, html, list, offer, watch } from "./dom.js";

const NO_EDIT = "";

export function field(tag, label, submit) {
  const onkeydown = (event) => {
    // Enter also confirms a candidate in a Chinese or Japanese input method.
    const composing = event.isComposing || event.keyCode === 229;
    if (event.key !== "Enter" || event.shiftKey || composing) return;
    event.preventDefault();
    if (!event.repeat) submit.click();
  };
  return html(tag, { "aria-label": label, rows: 1, spellcheck: false, onkeydown });
}

/** Show in `input` the draft under `key`, if there is one, and keep that up to date. */
export function drafted(input, drafts, key) {
  const original = input.value;
  input.value = drafts.get(key) ?? original;
  const mark = () => input.classList.toggle("lgk-edited", input.value !== original);
  input.addEventListener("input", () => {
    if (input.value === original) drafts.delete(key);
    else drafts.set(key, input.value);
    mark();
  });
  mark();
  return input;
}

/** The second click of a double click would act on whatever the first one led to. */
export function submitButton(classes, label, submit, attributes) {
  return button(
    `button.submit.${classes}`,
    (event) => event.detail < 2 && submit(),
    attributes,
    label,
  );
}

export function refusalLine(form, input) {
  const element = html("div.refusal", { role: "alert" });
  const say = (text) => {
    element.textContent = text;
    input.setAttribute("aria-invalid", Boolean(text));
  };
  input.addEventListener("input", () => say(""));
  const update = watch(["refusal"], ({ refusal }) =>
    say(refusal?.form === form ? refusal.text : ""),
  );
  return { element, update };
}

export function forkForm(act) {
  let view, typed, sent, wanted;
  const label = html("span.lead");
  const places = html("select", {
    "aria-label": "Value to edit",
    onchange: () =>
      act({ do: "edit", place: places.value === NO_EDIT ? null : Number(places.value) }),
  });
  const go = submitButton("", "Fork", () => {
    const { cursor, editor } = view;
    act({ do: "fork", at: cursor.at, place: editor.place, text: value.value, name: name.value });
  });
  const value = field("textarea.field.code", "New value", go);
  const name = field("input.field.name", "Branch name", go);
  name.placeholder = "branch name";
  value.addEventListener("input", () => (typed = true));
  const refusal = refusalLine("fork", value);

  const draw = watch(["editor", "cursor"], ({ editor, cursor }) => {
    label.textContent = `Fork from #${cursor.at}`;
    const chosen = String(editor.place ?? NO_EDIT);
    if (places.shown !== chosen) typed = false;
    wanted = chosen;
    places.shown = chosen;
    offer(places, [...editor.choices, [NO_EDIT, "(no edit)"]], chosen);
    value.disabled = editor.place == null;
    value.placeholder = editor.hint;
    if (!typed) value.value = editor.text;
  });
  const ended = html("p.ended", "The run ends here. For a node to see your edit, go back first.");
  const rows = html("div.rows", html("div.row", label, places), html("div.row", value, name, go));
  return {
    element: html("div.fork", ended, rows, refusal.element),
    /** Until the kernel sends this place's value, which would replace what was typed, input waits. */
    expect(place) {
      wanted = String(place ?? NO_EDIT);
    },
    /** Called when a fork is asked for. Once it has been made, the fields are emptied. */
    sending() {
      sent = true;
    },
    /** Called when the user picks a value in a tab. */
    focus() {
      typed = false;
      value.disabled = false;
      value.value = view.editor.text;
      value.focus({ preventScroll: true });
    },
    update(latest, waiting) {
      view = latest;
      draw(view);
      refusal.update(view);
      ended.hidden = view.status.kind !== "done";
      value.readOnly = wanted !== places.shown;
      enable(go, view.can.includes("fork") && !waiting && !value.readOnly);
      if (sent && !waiting) {
        sent = false;
        if (!view.refusal && !view.consent)
          [typed, name.value, value.value] = [false, "", view.editor.text];
      }
    },
  };
}

export function questionForms(act, live) {
  const element = html("div.questions");
  const refusals = new WeakMap();
  const drafts = new Map();
  const ask = (question) => {
    const answer = (reply) => act({ do: "answer", at: question.at, id: question.id, ...reply });
    const go = submitButton("primary", "Answer", () => answer({ text: input.value }));
    const input = field("textarea.field", "Answer", go);
    input.placeholder = "text, JSON or a Python literal";
    drafted(input, drafts, `${question.id} ${question.text}`);
    const choice = (label, value, title) =>
      submitButton("", label, () => answer({ value }), { title });
    const yesAndNo = [choice("Yes", true, "Answer True"), choice("No", false, "Answer False")];
    refusals.set(question, refusalLine(`question ${question.id}`, input));
    return html(
      "div.question",
      { role: "group", "aria-label": "Question" },
      html("div.payload", html("span.mark", "?"), html("div", question.text)),
      live && [
        html("div.row", input, go, question.bool && yesAndNo),
        refusals.get(question).element,
      ],
    );
  };
  const show = list(element, ask);
  return {
    element,
    update(view, waiting) {
      const questions = Object.values(view.questions);
      show(questions);
      for (const question of questions) refusals.get(question).update(view);
      for (const go of element.querySelectorAll("button")) {
        enable(go, view.can.includes("answer") && !waiting);
      }
    },
  };
}

/** While it asks, it takes the place of the other forms, which keep what was typed in them. */
export function consentForm(act) {
  const text = html("div.warning");
  const go = submitButton("", "", () => act({ do: "consent" }));
  const cancel = submitButton("primary", "Cancel", () => act({ do: "cancel" }));
  const element = html(
    "div.question.consent",
    { role: "alertdialog", "aria-label": "Change the application's thread?", hidden: "" },
    html("div.payload", html("span.mark", "!"), html("b", "Change the application's thread?")),
    text,
    html("div.row", cancel, go),
  );
  const draw = watch(["consent"], ({ consent }) => {
    const focused = element.closest(".lgk")?.contains(document.activeElement);
    element.hidden = !consent;
    text.textContent = consent?.text ?? "";
    go.textContent = consent?.label ?? "";
    if (consent && focused) cancel.focus({ preventScroll: true });
  });
  return {
    element,
    update(view, waiting) {
      draw(view);
      enable(go, !waiting);
    },
  };
}

export function noticeLine() {
  const element = html("div.notice", { role: "status" });
  const draw = ({ notice, refusal, progress }) => {
    const refused = refusal && !refusal.form;
    const bar = progress && html("progress", { value: progress.done, max: progress.total });
    element.classList.toggle("lgk-bad", Boolean(refused));
    fill(element, bar, refused ? refusal.text : (progress?.text ?? notice));
  };
  return { element, update: watch(["notice", "refusal", "progress"], draw) };
}
