// The Calls tab. The view has only a window of the rows, and scrolling asks for another.

import { breadcrumb } from "./breadcrumb.js";
import { button, counted, focusIn, html, list, watch } from "./dom.js";
import { inspector } from "./inspector.js";

const ROW_HEIGHT = 24;
const ROWS_ABOVE = 20;
const SPARE_ELEMENTS = 5;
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
    html("span.stretch", start != null && html(reused ? "span.bar.faint" : "span.bar")),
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
  const headings = html(
    "div.headings",
    { "aria-hidden": true },
    ["call", "when"].map((text) => html("span", text)),
    ["time", "tokens"].map((text) => html("span.figure", text)),
  );
  const show = list(rows, (call) => callRow(call, act));
  /** Where each graph on the breadcrumb was scrolled to. Infinity follows the end. */
  const scrolled = [];
  let view, asked;

  /** The indexes of the first and last rows in sight, with `spare` more on each side. */
  function sight(spare) {
    const count = Math.ceil(scroller.clientHeight / ROW_HEIGHT);
    const wanted = Math.floor((scrolled[view.crumbs.length] ?? Infinity) / ROW_HEIGHT);
    const top = Math.min(wanted, view.calls.length - count);
    return [Math.max(top - spare, 0), Math.min(top + count + spare, view.calls.length - 1)];
  }

  /** Only what is in sight gets elements. A hundred rows take the browser several frames. */
  function paint(edges = sight(SPARE_ELEMENTS)) {
    const focused = rows.contains(focusIn(rows)) && focusIn(rows);
    const indexes = Object.keys(view.calls.rows)
      .map(Number)
      .filter((index) => index >= edges[0] && index <= edges[1]);
    show(indexes.map((index) => view.calls.rows[index]));
    rows.style.paddingTop = `${(indexes[0] ?? 0) * ROW_HEIGHT}px`;
    for (const row of rows.children)
      row.setAttribute("aria-selected", row.dataset.id === view.inspector?.id);
    if (focused && !focused.isConnected) {
      const id = focused.closest(".lgk-call").getAttribute("data-id");
      const again = [...rows.children].find((row) => row.dataset.id === id);
      (again ?? rows).focus({ preventScroll: true });
    }
  }

  /** Show what has been scrolled to, and ask for other rows if some near it are missing. */
  function follow() {
    const { scrollTop, scrollHeight, clientHeight } = scroller;
    if (!clientHeight) return;
    const atEnd = scrollHeight - scrollTop - clientHeight < ROW_HEIGHT / 2;
    scrolled[view.crumbs.length] = atEnd ? Infinity : scrollTop;
    paint();
    const edges = sight(SPARE_ROWS);
    const missing = view.calls.length && edges.some((index) => !view.calls.rows[index]);
    if (!missing && atEnd === (asked == null)) return;
    asked = atEnd ? null : Math.max(edges[0] - ROWS_ABOVE, 0);
    act({ do: "scroll", first: asked });
  }

  function restore() {
    scroller.scrollTop = Math.min(scrolled[view.crumbs.length] ?? Infinity, scroller.scrollHeight);
  }

  const draw = watch(["calls", "crumbs"], ({ calls }) => {
    scrolled.length = view.crumbs.length + 1;
    const edges = sight(SPARE_ELEMENTS);
    const timed = Object.values(calls.rows).filter((call) => call.start != null);
    const from = Math.min(...timed.map((call) => call.start));
    const to = Math.max(...timed.map((call) => call.start + (call.seconds ?? 0)));
    empty.hidden = calls.length > 0;
    headings.hidden = !empty.hidden;
    rows.style.height = `${calls.length * ROW_HEIGHT}px`;
    rows.style.setProperty("--from", from);
    rows.style.setProperty("--range", Math.max(to - from, 1e-6));
    paint(edges);
    restore();
  });
  const mark = watch(["inspector"], () => paint());

  scroller.addEventListener("scroll", follow);
  new ResizeObserver(() => {
    if (!scroller.clientHeight) return;
    restore();
    follow();
  }).observe(scroller);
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

  const waterfall = html("div.waterfall", crumbs.element, headings, scroller);
  return {
    element: html("div.trace", waterfall, side.element),
    /** An element forgets its scrolling while another tab takes its place. */
    shown() {
      paint();
      restore();
    },
    update(latest) {
      view = latest;
      for (const update of [crumbs.update, draw, mark, side.update]) update(view);
    },
  };
}
