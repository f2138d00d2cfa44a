// The exported page's stand-in for the kernel. It takes the panel's actions, and describes the
// outcome from what `_recording.py` wrote down.

import { lineTo, patched } from "./dom.js";

const WINDOW = 100;
const MOST_CHOICES = 20;
const CANNOT = {
  start: "This is the first checkpoint.",
  back: "This is the first checkpoint.",
  step: "The recording of this branch ends here.",
  run: "The recording of this branch ends here.",
  out: "This is the outermost graph.",
  into: "No subgraph was recorded in the step before this checkpoint, or in the one after it.",
};
const UNPAIRED =
  "This page leaves that pair out. It compares the first branch with every other, " +
  "and the first eight among themselves.";

/** A cursor in one level. `leadsTo` is where the outer one goes when this level is left. */
function recordedLevel(level, { at, branch = level.branch, leadsTo = undefined }) {
  const { tree, branches } = level.shared;
  const frames = new Map();
  const indexOf = (name) => branches.findIndex((each) => each.name === name);
  const line = () => lineTo(tree, branches[indexOf(branch)].tip);
  const following = () => line()[tree[at].depth + 1];
  const unfinished = () => (following() == null && level.unfinished[indexOf(branch)]) || {};

  function goto(ref) {
    if (typeof ref === "string") [at, branch] = [branches[indexOf(ref)].tip, ref];
    else [at, branch] = [ref, line().includes(ref) ? branch : tree[ref].lane];
  }

  /** Step and Back pass over idle steps, but not over a question. */
  function move(name) {
    const [numbers, here] = [line(), tree[at].depth];
    const stops = (number, depth) => !tree[number].idle || tree[numbers[depth + 1]]?.asked;
    const back = numbers.filter((number, depth) => depth < here && stops(number, depth)).at(-1);
    const step = numbers.find((number, depth) => depth > here && stops(number, depth));
    goto({ start: 0, back: back ?? 0, step }[name] ?? branch);
  }

  /** The subgraphs that Into offers: those of the next step, or else of the last. */
  function subgraphs() {
    const fromStart = (number, leadsTo) =>
      level.steps[number]?.subgraphs?.map((each) => ({ ...each, at: 0, leadsTo }));
    const next = following();
    const waiting = unfinished().subgraphs?.filter(({ name }) => name != null);
    return fromStart(next, next) ?? (waiting?.length ? waiting : fromStart(at)) ?? [];
  }

  /** With one way in there is nothing to choose. */
  function entrances() {
    const all = subgraphs().length > 1 ? subgraphs() : [];
    return { choices: all.slice(0, MOST_CHOICES), more: Math.max(all.length - MOST_CHOICES, 0) };
  }

  function place() {
    let view = {};
    for (const number of lineTo(tree, at)) {
      if (!frames.has(number)) frames.set(number, patched(view, level.frames[number]));
      view = frames.get(number);
    }
    const next = following();
    return patched(view, (next == null ? level.tips[indexOf(branch)] : level.before[next]) ?? {});
  }

  /** The steps from #0 to here, each with the ref that it leads to. */
  function steps() {
    const finished = lineTo(tree, at).map((ref) => ({ ref, ...level.steps[ref] }));
    return [...finished, { ref: branch, ...unfinished() }];
  }

  function comparison(pair) {
    const [first, last] = [branches[0].name, branches.at(-1).name];
    const isKnown = pair?.every((name) => indexOf(name) >= 0);
    const [a, b] = isKnown ? pair : [first, branch === first ? last : branch];
    const problem = a === b ? "Choose two different branches." : UNPAIRED;
    return level.comparisons.find((it) => it.a === a && it.b === b) ?? { a, b, problem };
  }

  function describe(pair) {
    const can = [
      ...(at > 0 ? ["start", "back"] : []),
      ...(following() != null ? ["step", "run"] : []),
      ...(subgraphs().length ? ["into"] : []),
      ...(level.shared.crumbs.length ? ["out"] : []),
    ];
    const cannot = Object.fromEntries(Object.entries(CANNOT).filter(([m]) => !can.includes(m)));
    const [cursor, compare] = [{ at, branch }, comparison(pair)];
    return { ...place(), ...level.shared, cursor, can, cannot, compare, entrances: entrances() };
  }

  if (at == null) goto(branch);
  return { leadsTo, goto, move, subgraphs, steps, describe };
}

/** The rows of the Calls tab that are in its window, when some are folded. */
function callsWindow(all, folded, first) {
  const shown = [];
  for (let index = 0; index < all.length; index++) {
    const row = all[index];
    shown.push(folded.has(row.id) ? { ...row, folded: true } : row);
    if (folded.has(row.id)) index += row.inside ?? 0;
  }
  const start = Math.min(first ?? Infinity, Math.max(shown.length - WINDOW, 0));
  const rows = shown.slice(start, start + WINDOW).map((row, index) => [start + index, row]);
  return { rows: Object.fromEntries(rows), length: shown.length, count: all.length };
}

export function recordedRun({ levels, way, pool }) {
  const entering = (entry) => recordedLevel(levels[entry.level], entry);
  /** The graphs on the breadcrumb, outermost first. */
  const entered = way.map(entering);
  const folded = new Set();
  let first, inspector, pair;

  const stepWith = (cursor, id) => cursor.steps().find(({ calls }) => calls?.[id]);

  function inspect(id) {
    const call = stepWith(entered.at(-1), id)?.calls[id];
    const parts = (name) => call[name].map((index) => pool[index]);
    inspector = call && { ...call, opening: parts("opening"), parts: parts("parts") };
  }

  /** Enter an agent at its end, by way of those that contain it. One with no steps is inspected. */
  function enter(id) {
    const inner = [];
    const moves = [];
    for (let cursor = entered.at(-1), outer; outer !== id; cursor = inner.at(-1)) {
      const step = stepWith(cursor, id);
      const index = step?.rows.findIndex((row) => row.id === id);
      const holds = (row, at) =>
        row.kind === "agent" && at <= index && index <= at + (row.inside ?? 0);
      outer = step?.rows.find(holds).id;
      const subgraph = step?.subgraphs?.find(({ agents }) => agents.includes(outer));
      if (!subgraph) return inspect(id);
      if (cursor !== entered[0]) moves.push(() => cursor.goto(step.ref));
      inner.push(entering(subgraph));
    }
    for (const move of moves) move();
    entered.push(...inner);
    inspector = undefined;
  }

  function leave(count) {
    for (let left = 0; left < count && entered.length > 1; left++) {
      const { leadsTo } = entered.pop();
      if (leadsTo != null) entered.at(-1).goto(leadsTo);
    }
  }

  const move = (action) => entered.at(-1).move(action.do);
  const actions = {
    start: move,
    back: move,
    step: move,
    run: move,
    goto: ({ ref }) => entered.at(-1).goto(ref),
    into({ node }) {
      const offered = entered.at(-1).subgraphs();
      entered.push(entering(offered.find(({ name }) => name === node) ?? offered[0]));
    },
    out: (action) => leave(action.levels ?? 1),
    enter: ({ id }) => enter(id),
    inspect: ({ id }) => inspect(id),
    fold: ({ id }) => folded.delete(id) || folded.add(id),
    scroll: (action) => (first = action.first),
    compare: ({ a, b }) => (pair = [a, b]),
  };
  return {
    /** Tells whether the action may have changed what is shown. */
    act(action) {
      actions[action.do]?.(action);
      return action.do in actions;
    },
    describe() {
      const cursor = entered.at(-1);
      const view = cursor.describe(pair);
      const rows = cursor.steps().flatMap((step) => step.rows ?? []);
      return {
        ...view,
        picture: pool[view.picture],
        calls: callsWindow(rows, folded, first),
        inspector,
      };
    },
  };
}
