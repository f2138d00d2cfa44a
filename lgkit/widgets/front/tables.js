// The Diff, Compare and Findings tabs.

import { button, columned, counted, fill, html, list, offer, watch } from "./dom.js";

const SIGNS = { added: "+", removed: "−", changed: "~" };

function table(headings, rows) {
  const head = html(
    "tr",
    headings.map((heading) => html("th", { scope: "col" }, heading)),
  );
  return html("table.table", html("thead", head), html("tbody", rows));
}

function valueCell(text, classes) {
  const unfold = (event) => event.currentTarget.classList.toggle("lgk-unfolded");
  const value =
    text != null && html("div.clamp", { onclick: unfold }, html(`span.${classes}`, text));
  return html("td.value", value);
}

function remainder(count, method, live) {
  const where = live ? [": see ", html("code", method)] : ", left out of this page";
  return count > 0 && html("p.aside", counted(count, "more row"), where);
}

function checkpointLink(number, act) {
  const go = () => act({ do: "goto", ref: number });
  return number != null && button("link", go, { title: `Go to #${number}` }, `#${number}`);
}

export function diffTab(_act, live) {
  const element = html("div");
  const row = ({ path, change, before, after, node, full }) =>
    html(
      "tr",
      html("td.path", path),
      html("td.change", `${SIGNS[change]} ${change}`),
      valueCell(before, `before.${change}`),
      valueCell(after, "after"),
      html("td.writer", { title: full }, node),
    );
  const failure = ({ node, traceback, hint }) =>
    html("div.callout.bad", html("b", `✗ ${node} failed`), columned(traceback), live && hint);
  const draw = ({ diff, failures, findings, cursor }) => {
    const noticed = Object.values(findings.rows).filter((row) => row.checkpoint === cursor.at);
    fill(
      element,
      failures.map(failure),
      diff.rows.length
        ? table(["path", "change", "before", "after", "node"], diff.rows.map(row))
        : !failures.length && html("p.empty", "This step changed nothing."),
      remainder(diff.more, "diff()", live),
      noticed.map(({ message }) => html("div.callout", message)),
    );
  };
  return { element, update: watch(["diff", "failures", "findings", "cursor"], draw) };
}

export function compareTab(act, live) {
  const choose = () => act({ do: "compare", a: left.value, b: right.value });
  const side = (label) => html("select", { "aria-label": label, onchange: choose });
  const [left, right] = [side("First branch"), side("Second branch")];
  const choice = html("div.choice", left, "with", right);
  const result = html("div");
  const route = (label, nodes) => html("div.route", html("b", label), html("span", nodes));
  const row = ({ path, before, after }) => {
    const cell = (text, classes) => valueCell(text ?? "absent", text == null ? "absent" : classes);
    return html("tr", html("td.path", path), cell(before, "left"), cell(after, "right"));
  };
  const draw = ({ compare, branches }) => {
    choice.hidden = branches.length < 2;
    if (choice.hidden || !compare) {
      if (!choice.hidden) queueMicrotask(() => act({ do: "comparing", on: true }));
      const alone = live ? "Fork a branch, then compare the two here." : "This run has one branch.";
      return fill(result, html("p.empty", choice.hidden ? alone : "Comparing…"));
    }
    const names = branches.map(({ name, label }) => [name, label]);
    offer(left, names, compare.a);
    offer(right, names, compare.b);
    if (compare.problem) return fill(result, html("p.empty", compare.problem));
    const { why } = compare;
    const labels = [left, right].map((select) => select.selectedOptions[0]?.label);
    fill(
      result,
      html(
        "div.why",
        html("p", why.sentence),
        why.rows.length > 0 && table(["path", ...labels], why.rows.map(row)),
        remainder(why.more, "why()", live),
      ),
      html(
        "p.parted",
        "Their steps after ",
        checkpointLink(compare.parted, act),
        ", and how they end:",
      ),
      html(
        "div.routes",
        compare.routes.map((nodes, index) => route(labels[index], nodes)),
      ),
      compare.rows.length
        ? table(["path", ...labels], compare.rows.map(row))
        : html("p.empty", "Both end in the same state."),
      remainder(compare.more, "compare()", live),
    );
  };
  return { element: html("div", choice, result), update: watch(["compare", "branches"], draw) };
}

/** A list that shows its latest rows, with a button for earlier ones. */
export function recent(name, noun, nothing, drawRow, act, live) {
  const rows = html(`div.${name}`);
  const show = list(rows, drawRow);
  const earlier = button("link.earlier", () => act({ do: "earlier", part: name }));
  const empty = html("p.empty", nothing);
  earlier.disabled = !live;
  const draw = (view) => {
    const { hidden, rows: items } = view[name];
    show(Object.values(items));
    empty.hidden = rows.hasChildNodes();
    earlier.hidden = !hidden;
    earlier.textContent = counted(hidden, `earlier ${noun}`);
    if (!live) earlier.append(", left out of this page");
  };
  return { element: html("div", earlier, rows, empty), update: watch([name], draw) };
}

export function findingsTab(act, live) {
  const finding = ({ kind, checkpoint, node, message }) =>
    html(
      "div.callout",
      html("div.heading", html("b", kind), node, checkpointLink(checkpoint, act)),
      message,
    );
  return recent("findings", "finding", "Nothing suspicious so far.", finding, act, live);
}
