// One call, beside the waterfall. What is typed is kept for each call, until it is undone.

import { button, counted, disableFor, fill, html, list, obstacle, offer, watch } from "./dom.js";

const TIMES = [1, 2, 3, 5, 10];

export function inspector(act, live) {
  const drafts = new Map();
  let call;
  const draft = () => drafts.get(call.id) ?? drafts.set(call.id, {}).get(call.id);
  const once = (action) => (event) => event.detail < 2 && act({ id: call.id, ...action() });

  /** A text under its label. With a `key`, it is a field whose edits are kept under that. */
  function part({ key, label, text, requests = [], bad = false, hint = null }) {
    const lines = requests.map((request) => html("div", `→ ${request}`));
    if (!live || key == null) {
      const box = html(bad ? "div.said.bad" : "div.said", text, lines);
      return html("div.part", html("div.label", label), box);
    }
    const input = html("textarea.field", { "aria-label": label, rows: 1, placeholder: hint });
    const undo = button("link", () => keep(text), { "aria-label": `Undo ${label}` }, "undo");
    const keep = (typed) => {
      if (input.value !== typed) input.value = typed;
      undo.hidden = typed === text;
      if (typed === text) delete draft()[key];
      else draft()[key] = typed;
    };
    input.spellcheck = false;
    input.addEventListener("input", () => keep(input.value));
    keep(draft()[key] ?? text);
    const asks = lines.length > 0 && html("div.said", lines);
    return html("div.part", html("div.label", label, undo), input, asks);
  }

  const forkButton = (details) =>
    button(
      "button.forks",
      once(() => ({ do: "fork_call", ...details() })),
      "Fork with this",
    );
  const attempt = ({ number, text, requests = [], note, bad, usable }) =>
    html(
      bad ? "div.said.try.bad" : "div.said.try",
      html(
        "div",
        text,
        requests.map((request) => html("div", `→ ${request}`)),
        note && html("div.label", note),
      ),
      usable && forkButton(() => ({ reply: number })),
    );

  const title = html("div.title");
  const close = button("close", () => act({ do: "inspect" }), { "aria-label": "Close" }, "×");
  const earlier = button("link.earlier", () => act({ do: "earlier", part: "prompt" }));
  const [opening, parts, tries, own] = ["", "", "tries", "own"].map((name) => html(`div.${name}`));
  const times = html("select", { "aria-label": "How many times" });
  const ask = button(
    "button.primary",
    once(() => {
      const { result: _, ...edits } = draft();
      return { do: "ask_again", edits, n: Number(times.value) };
    }),
    "Ask again",
  );
  const stop = button(
    "button.stop",
    once(() => ({ do: "stop_asking" })),
    "Stop asking",
  );
  const asking = html("div.asking", ask, times, stop, html("span", "runs no tool"));
  const refusal = html("div.refusal", { role: "alert" });
  const element = html(
    "div.inspector",
    { role: "group", "aria-label": "Call", hidden: "" },
    html("div.heading", title, close),
    [opening, earlier, parts, asking, tries, own, refusal],
  );
  offer(
    times,
    TIMES.map((n) => [n, `× ${n}`]),
    1,
  );
  earlier.disabled = !live;

  /** Fields are made again only when their content is new, so the caret stays where it is. */
  function keyed(parent, draw) {
    const show = list(parent, (text) => draw(JSON.parse(text)[1]));
    return (items) =>
      show(items.map((item, index) => JSON.stringify([call.id, item, item.key ?? index])));
  }
  const ownResult = (field) =>
    html(
      "div",
      part(field),
      forkButton(() => ({ text: draft().result ?? field.text })),
    );
  const [showOpening, showParts] = [keyed(opening, part), keyed(parts, part)];
  const [showTries, showOwn] = [keyed(tries, attempt), keyed(own, ownResult)];

  const draw = watch(["inspector"], ({ inspector: latest }) => {
    const [before, last] = [call, tries.lastChild];
    call = latest;
    element.hidden = !call;
    if (!call) return;
    fill(title, html("b", call.title), ` ${call.details.join(" · ")}`);
    showOpening(call.opening);
    showParts(call.parts);
    showTries(Object.values(call.tries ?? {}));
    showOwn(live && call.own ? [call.own] : []);
    earlier.hidden = !call.hidden;
    earlier.textContent = counted(call.hidden, "earlier message");
    if (!live) earlier.append(", left out of this page");
    asking.hidden = !live || !call.asks;
    stop.hidden = !call.asking;
    disableFor(ask, call.asking && "The model is being asked already.");
    if (call.id !== before?.id) element.scrollTop = 0;
    else if (tries.lastChild && tries.lastChild !== last) reveal(tries);
  });

  /** `scrollIntoView` would also scroll the notebook. */
  function reveal(child) {
    const beyond = child.getBoundingClientRect().bottom - element.getBoundingClientRect().bottom;
    element.scrollTop += Math.max(beyond + 8, 0);
  }

  const drawRefusal = watch(["refusal", "inspector"], (view) => {
    const text = call && view.refusal?.form === `call ${call.id}` ? view.refusal.text : "";
    if (text === refusal.textContent) return;
    refusal.textContent = text;
    if (text) reveal(refusal);
  });
  return {
    element,
    update(view) {
      draw(view);
      drawRefusal(view);
      for (const go of element.querySelectorAll(".lgk-forks"))
        disableFor(go, obstacle(view, "fork"));
    },
  };
}
