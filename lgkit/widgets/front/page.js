// The exported page's entry point: it replays recorded views, each a patch on its parent's.

import { lineTo, patched } from "./dom.js";
import { panel } from "./panel.js";
import { recordedTrace } from "./recorded.js";

const recording = JSON.parse(document.getElementById("run").textContent);
const { levels, agents, pool } = recording;
const trace = recordedTrace(recording);
/** The graph that is shown: the outermost, or an agent that was entered. */
let level, shared, frames, tips, comparisons, tree, branches, views, cursor, pair;
const lineOf = (name) => lineTo(tree, branches.find((branch) => branch.name === name).tip);

function enter(index) {
  if (level) level.start = cursor;
  level = levels[index];
  ({ frames, tips, comparisons, start: cursor } = level);
  shared = { ...level.shared, picture: pool[level.shared.picture] };
  ({ tree, branches } = shared);
  [views, pair] = [new Map(), undefined];
}

function viewAt(at) {
  let view = {};
  for (const number of lineTo(tree, at)) {
    if (!views.has(number)) views.set(number, patched(view, frames[number]));
    view = views.get(number);
  }
  return view;
}

function comparison() {
  const other = branches.find(({ name }) => name !== cursor.branch)?.name;
  const usual =
    branches[0].name === cursor.branch ? [cursor.branch, other] : [other, cursor.branch];
  const [a, b] = pair ?? usual;
  const missing = a === b ? "Choose two different branches." : "This page does not hold that pair.";
  return comparisons.find((it) => it.a === a && it.b === b) ?? { a, b, problem: missing };
}

function show() {
  const line = lineOf(cursor.branch);
  const can = [
    cursor.at !== line[0] && ["start", "back"],
    cursor.at !== line.at(-1) && ["step", "run"],
    level.parent != null && "out",
  ];
  const tip = branches.findIndex(({ name, tip }) => name === cursor.branch && tip === cursor.at);
  const view = patched(viewAt(cursor.at), tips[tip] ?? {});
  const steps = [...lineTo(tree, cursor.at).map((at) => level.steps[at]), level.unfinished[tip]];
  const calls = trace.describe(steps.flatMap((rows) => rows ?? []));
  page.update({ ...view, ...shared, ...calls, cursor, can: can.flat(), compare: comparison() });
}

function replay(action) {
  const line = lineOf(cursor.branch);
  const depth = tree[cursor.at].depth;
  // Step and Back pass over idle steps, but not over a question.
  const stops = (number, at) => !tree[number].idle || tree[line[at + 1]]?.asked;
  const back = line.filter((number, at) => at < depth && stops(number, at)).at(-1);
  const step = line.find((number, at) => at > depth && stops(number, at)) ?? line.at(-1);
  const refs = { start: line[0], back, step, run: line.at(-1) };
  const ref = action.ref ?? refs[action.do];
  if (typeof ref === "string") cursor = { at: lineOf(ref).at(-1), branch: ref };
  else if (ref != null)
    cursor = { at: ref, branch: line.includes(ref) ? cursor.branch : tree[ref].lane };
  else if (action.do === "compare") pair = [action.a, action.b];
  else if (action.do === "enter" && action.id in agents) {
    enter(agents[action.id]);
    trace.act({ do: "inspect" });
  } else if (action.do === "out") for (let n = action.levels ?? 1; n > 0; n--) enter(level.parent);
  else if (!trace.act(action)) return;
  show();
}

const page = panel(replay, false);
document.querySelector("main").append(page.element);
enter(0);
show();
page.element.focus({ preventScroll: true });
