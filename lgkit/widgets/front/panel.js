// The whole panel, as a function of one JSON view. `send` takes what the user asks for.

import { approvalForm } from "./approvals.js";
import { chatForm } from "./chat.js";
import { focusIn, html, obstacle } from "./dom.js";
import { forkForm } from "./fork.js";
import { consentForm, noticeLine } from "./forms.js";
import { graph } from "./graph.js";
import { questionForms } from "./questions.js";
import { tabs } from "./tabs.js";
import { timeline } from "./timeline.js";
import { replyLine, toolbar } from "./toolbar.js";

const KEYS = {
  ArrowLeft: "back",
  ArrowRight: "step",
  ArrowDown: "into",
  ArrowUp: "out",
  Home: "start",
  End: "run",
  Escape: "pause",
};

export function panel(send, live) {
  const act = (action) => {
    if (action.do === "into" && action.node == null && view.entrances.choices.length)
      return reply.chooseSubgraph(view.entrances);
    if (action.do === "edit") {
      fork.expect(action.place);
      if (focusIn(element)?.tagName !== "SELECT") fork.focus();
    }
    const move = action.do === "consent" ? view.consent?.move : action.do;
    if (move === "fork") fork.sending();
    if (move === "answer") questions.sending();
    send(action);
  };
  const reply = replyLine(act);
  const fork = forkForm(act);
  const [bar, picture, sheets, questions, tree] = [
    toolbar,
    graph,
    tabs,
    questionForms,
    timeline,
  ].map((make) => make(act, live));
  const notice = noticeLine();
  const forms = live ? [notice, consentForm(act), questions, chatForm(act), fork] : [questions];
  const side = html(
    "div.side",
    sheets.element,
    forms.map((part) => part.element),
  );
  const approvals = approvalForm(act, live);
  const body = html("div.body", picture.element, side);
  const element = html("div", bar.element, reply.element, body, approvals.element, tree.element, {
    class: "lgk",
    role: "group",
    tabindex: 0,
    "aria-label": "Debugger. The left and right arrow keys step.",
  });
  let view;

  element.addEventListener("lgk-refused", (event) => reply.say(event.detail));
  element.addEventListener("keydown", (event) => {
    const move = KEYS[event.key];
    if (!move || event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
    if (event.defaultPrevented || event.target.matches("input, textarea, select")) return;
    const vertical = move === "into" || move === "out";
    if (vertical && event.target.closest(".lgk-sheet")) return; // There they scroll.
    event.preventDefault();
    if (move === "pause" && (view.consent || view.offer)) act({ do: "cancel" });
    else if (view.can.includes(move)) act({ do: move, repeat: event.repeat });
    else if (event.repeat) return;
    else if (move === "pause" && view.can.includes("stop")) act({ do: "stop" });
    else if (move === "pause") {
      reply.say("");
      element.focus({ preventScroll: true });
    } else reply.say(obstacle(view, move));
  });

  return {
    element,
    say: reply.say,
    /** `waiting` tells that a move has been asked for and has not yet ended. */
    update(latest, waiting = false) {
      const focused = element.contains(focusIn(element));
      view = latest;
      element.setAttribute("aria-busy", waiting);
      for (const part of [bar, reply, picture, ...forms, approvals, sheets, tree])
        part.update(view, waiting);
      fork.element.hidden = questions.element.hidden = Boolean(view.consent);
      // A control that has just gone must not take the keyboard with it.
      const activeElement = focusIn(element);
      if (focused && (!element.contains(activeElement) || activeElement.closest("[hidden]")))
        element.focus({ preventScroll: true });
    },
  };
}
