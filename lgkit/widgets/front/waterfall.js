// The Calls tab. The view has only a window of the rows, and scrolling asks for another.

import { breadcrumb } from "./breadcrumb.js";
import { button, counted, html, list, watch } from "./dom.js";
import { inspector } from "./inspector.js";

const ROW_HEIGHT = 24;
const ROWS_ABOVE = 30;
const SPARE_ROWS = 10;
const DEEPEST_INDENT = 12;

function callRow(call, act) {
  const { id, kind, name, gist, status, reused, inside, folded, start, seconds } = call;
  const fold = (event) => {
    event.stopPropagation();
    act({ do: "fold", id });
  };
  const label = `${folded ? "Unfold" : "Fold"} ${name ?? kind}`;
  const hint = inside && { "aria-label": label, title: `${label}: ${counted(inside, "call")}` };
  // The second click of a double click would land on a row of the agent that the first entered.
  const open = (event) =>
    event.detail < 2 && act({ do: kind === "agent" ? "enter" : "inspect", id });
  const element = html(
    "div.call",
    { role: "treeitem", tabindex: -1, "aria-level": call.depth + 1, onclick: open },
    { "data-id": id, "data-kind": kind, "data-status": status },
    { "aria-expanded": inside && !folded, title: kind === "agent" ? `Enter ${name}` : null },
    html(
      "span.what",
      html("span.tag", kind),
      inside && button("fold", fold, hint, { tabindex: -1 }, folded ? "▸" : "▾"),
      name && html("b", name),
      reused && html("span.tag.reused", reused),
      html("span.gist", { title: gist }, gist),
    ),
    html("span.stretch", start != null && html("span.bar")),
    html("span.figure", call.time),
    html("span.figure", call.tokens?.toLocaleString("en")),
  );
  const numbers = { depth: Math.min(call.depth, DEEPEST_INDENT), start, seconds };
  for (const [key, value] of Object.entries(numbers))
    element.style.setProperty(`--${key}`, value ?? 0);
  return element;
}

export function callsTab(act, live) {
  const [crumbs, side] = [breadcrumb(act), inspector(act, live)];
  const rows = html("div.calls", { role: "tree", "aria-label": "Calls", tabindex: 0 });
  const empty = html("p.empty", "No model or tool has been called up to here.");
  const scroller = html("div.pane", rows, empty);
  const show = list(rows, (call) => callRow(call, act));
  /** Where each graph on the breadcrumb was scrolled to. Infinity follows the end. */
  const scrolled = [];
  let view, asked;

  /** Ask for other rows, if some that are in sight or near it are missing. */
  function follow() {
    const { scrollTop, scrollHeight, clientHeight } = scroller;
    if (!clientHeight) return;
    const atEnd = scrollHeight - scrollTop - clientHeight < ROW_HEIGHT / 2;
    scrolled[view.crumbs.length] = atEnd ? Infinity : scrollTop;
    const top = Math.floor(scrollTop / ROW_HEIGHT);
    const bottom = top + Math.ceil(clientHeight / ROW_HEIGHT) + SPARE_ROWS;
    const edges = [Math.max(top - SPARE_ROWS, 0), Math.min(bottom, view.calls.length - 1)];
    const missing = view.calls.length && edges.some((index) => !view.calls.rows[index]);
    const first = atEnd ? null : Math.max(top - ROWS_ABOVE, 0);
    if (!missing && atEnd === (asked == null)) return;
    asked = first;
    act({ do: "scroll", first });
  }

  function restore() {
    scroller.scrollTop = Math.min(scrolled[view.crumbs.length] ?? Infinity, scroller.scrollHeight);
  }

  const draw = watch(["calls", "crumbs"], ({ calls }) => {
    const focused = rows.contains(document.activeElement) && document.activeElement;
    const items = Object.values(calls.rows);
    const timed = items.filter((call) => call.start != null);
    const from = Math.min(...timed.map((call) => call.start));
    const to = Math.max(...timed.map((call) => call.start + (call.seconds ?? 0)));
    show(items);
    empty.hidden = calls.length > 0;
    rows.style.height = `${calls.length * ROW_HEIGHT}px`;
    rows.style.paddingTop = `${Number(Object.keys(calls.rows)[0] ?? 0) * ROW_HEIGHT}px`;
    rows.style.setProperty("--from", from);
    rows.style.setProperty("--range", Math.max(to - from, 1e-6));
    scrolled.length = view.crumbs.length + 1;
    restore();
    if (focused && !focused.isConnected) {
      const id = focused.closest(".lgk-call").getAttribute("data-id");
      ([...rows.children].find((row) => row.dataset.id === id) ?? rows).focus({
        preventScroll: true,
      });
    }
  });
  const mark = watch(["calls", "inspector"], (view) => {
    for (const row of rows.children)
      row.setAttribute("aria-selected", row.dataset.id === view.inspector?.id);
  });

  scroller.addEventListener("scroll", follow);
  rows.addEventListener("keydown", (event) => {
    const row = event.target.closest(".lgk-call");
    const start = rows.querySelector("[aria-selected=true]") ?? rows.lastChild;
    if (event.key === "ArrowDown") (row ? row.nextSibling : start)?.focus();
    else if (event.key === "ArrowUp") (row ? row.previousSibling : start)?.focus();
    else if (event.key === "Enter" && !event.shiftKey) row?.click();
    else if (event.key === " ") row?.querySelector(".lgk-fold")?.click();
    else return;
    event.preventDefault();
  });

  return {
    element: html("div.trace", html("div.waterfall", crumbs.element, scroller), side.element),
    /** An element forgets its scrolling while another tab takes its place. */
    shown() {
      restore();
      queueMicrotask(follow);
    },
    update(latest) {
      view = latest;
      for (const update of [crumbs.update, side.update, draw, mark]) update(view);
    },
  };
}
