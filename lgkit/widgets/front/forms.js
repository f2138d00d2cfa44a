// What the forms share, and the lines that ask for consent and give notice.

import { button, disableFor, fill, focusIn, html, obstacle, watch } from "./dom.js";

const HELD_UP =
  "A cell is waiting for this run. If the buttons get no response, interrupt the kernel " +
  "(■ in the notebook's toolbar). That stops the run, and its finished steps are kept.";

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
    const focused = element.closest(".lgk")?.contains(focusIn(element));
    element.hidden = !consent;
    text.textContent = consent?.text ?? "";
    go.textContent = consent?.label ?? "";
    if (consent && focused) cancel.focus({ preventScroll: true });
  });
  return {
    element,
    update(view, waiting) {
      draw(view);
      disableFor(go, obstacle(view, null, waiting));
    },
  };
}

export function noticeLine() {
  const element = html("div.notice", { role: "status" });
  const draw = ({ notice, refusal, progress, held_up }) => {
    const refused = refusal && !refusal.form;
    const bar = progress && html("progress", { value: progress.done, max: progress.total });
    element.classList.toggle("lgk-bad", Boolean(refused));
    fill(element, bar, refused ? refusal.text : (progress?.text ?? (held_up ? HELD_UP : notice)));
  };
  return { element, update: watch(["notice", "refusal", "progress", "held_up"], draw) };
}
