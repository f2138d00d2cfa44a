// A form for each question. What is typed in one is kept as a draft until it has been sent.

import { disableFor, focusIn, html, list, obstacle } from "./dom.js";
import { drafted, field, refusalLine, submitButton } from "./forms.js";

const TYPING_MS = 80;
const YES_OR_NO =
  "Yes sends True, and No sends False. Words are sent as text, which counts as true.";

/** Shows how the kernel would read what is in `input`. */
function readingLine(question, input, act) {
  const element = html("div.reading", { role: "status" });
  let serial, timer;
  const say = ({ text, warn = false }) => {
    element.textContent = text;
    element.classList.toggle("lgk-warns", warn);
  };
  const ask = () => {
    clearTimeout(timer);
    serial = Math.random();
    const read = () => act({ do: "read", id: question.id, text: input.value, serial });
    if (input.value.trim()) timer = setTimeout(read, TYPING_MS);
    else say({ text: question.bool_first ? YES_OR_NO : "" });
  };
  input.addEventListener("input", ask);
  ask();
  return {
    element,
    update({ reading, refusal }) {
      if (reading?.serial === serial) say(reading);
      element.hidden = refusal?.text === element.textContent && input.ariaInvalid === "true";
    },
  };
}

export function questionForms(act, live) {
  const element = html("div.questions");
  const drafts = new Map();
  const forms = new WeakMap();
  let crumbs, chosen, sent;

  function controls(question) {
    const key = JSON.stringify([crumbs, question.key, question.text]);
    const answer = (reply) => {
      chosen = key;
      act({ do: "answer", at: question.at, id: question.id, ...reply });
    };
    const [first, second] = question.bool_first ? ["primary", ""] : ["", "primary"];
    const go = submitButton(second, "Answer", () => answer({ text: input.value }));
    const input = drafted(field("textarea.field", "Answer", go), drafts, key);
    input.placeholder = question.bool_first ? "another answer" : "text, JSON or a Python literal";
    const choice = (label, value, title) =>
      submitButton(first, label, () => answer({ value }), { title });
    const yesAndNo = [choice("Yes", true, "Answer True"), choice("No", false, "Answer False")];
    const order = question.bool_first
      ? [yesAndNo, input, go]
      : [input, go, question.bool && yesAndNo];
    const lines = [
      readingLine(question, input, act),
      refusalLine(`question ${question.id}`, input),
    ];
    forms.set(question, { key, input, lines });
    return [html("div.row", order), lines.map((line) => line.element)];
  }

  const show = list(element, (question) =>
    html(
      "div.question",
      { role: "group", "aria-label": "Question" },
      html("div.payload", html("span.mark", "?"), html("div", question.text)),
      question.answered &&
        html("div.answered", question.answered, live && " Another answer forks."),
      live && controls(question),
      question.more && html("div.answered", question.more),
    ),
  );
  let shown = [];
  return {
    element,
    /** Called when an answer is sent. Once it has been taken, its field is emptied. */
    sending() {
      sent = chosen;
    },
    update(view, waiting) {
      const questions = Object.values(view.questions);
      const typing = shown.find(({ input }) => input === focusIn(element))?.key;
      const taken = sent && !waiting && !view.refusal && !view.consent && sent;
      if (!waiting) sent = undefined;
      drafts.delete(taken);
      crumbs = view.crumbs;
      show(questions);
      shown = live ? questions.map((question) => forms.get(question)) : [];
      for (const { key, input, lines } of shown) {
        if (key === taken) {
          input.value = "";
          input.dispatchEvent(new Event("input"));
        }
        if (key === typing) input.focus({ preventScroll: true });
        for (const line of lines.toReversed()) line.update(view);
      }
      for (const go of element.querySelectorAll("button"))
        disableFor(go, obstacle(view, "answer", waiting));
    },
  };
}
