import {
  button,
  counted,
  disableFor,
  fill,
  focusIn,
  html,
  obstacle,
  offer,
  vector,
  watch,
} from "./dom.js";

const ICONS = {
  start: "M1 1h2v10H1zM11 1v10L3 6z",
  back: "M10 1v10L1 6z",
  step: "M2 1v10l9-5z",
  into: "M5 1h2v5h3.5L6 11 1.5 6H5z",
  out: "M5 11h2V6h3.5L6 1 1.5 6H5z",
  run: "M0 1.5v9L6 6zM6 1.5v9L12 6z",
  pause: "M2 1.5h3v9H2zM7 1.5h3v9H7z",
  stop: "M1.5 1.5h9v9h-9z",
};
/** @type {[move: string, label: string, tooltip: string][]} */
const MOVES = [
  ["start", "Start", "Go to #0 (Home)"],
  ["back", "Back", "Go back one checkpoint (←)"],
  ["step", "Step", "Take one step (→)"],
  ["into", "Into", "Enter the subgraph (↓)"],
  ["out", "Out", "Finish the subgraph and return to its parent (↑)"],
  ["run", "Run", "Run to the end, a question, an error or a breakpoint (End)"],
  ["pause", "Pause", "Pause when the running step has finished (Esc)"],
  ["stop", "Stop", "Abandon the running step now. It can be taken again (Esc)"],
];

function moveButton([move, label, title], act) {
  const icon = vector("svg.icon", { viewBox: "0 0 12 12", "aria-hidden": true });
  icon.append(vector("path", { d: ICONS[move] }));
  const content = ["start", "back"].includes(move) ? [icon, label] : [label, icon];
  const classes = { step: "button.primary", stop: "button.stop" }[move] ?? "button";
  // Stop takes the place of Pause, so a double click on Pause must not reach it.
  const press = (event) => (move !== "stop" || event.detail < 2) && act({ do: move });
  return button(classes, press, { title }, content);
}

export function toolbar(act, live) {
  const buttons = Object.fromEntries(MOVES.map((move) => [move[0], moveButton(move, act)]));
  const branches = html("select.branch", {
    "aria-label": "Branch",
    onchange: () => act({ do: "goto", ref: branches.value }),
  });
  const status = html("div.status", { role: "status" });
  const moves = html("div.moves", Object.values(buttons));
  const draw = (view) => {
    for (const [move, element] of Object.entries(buttons))
      disableFor(element, obstacle(view, move));
    const hadFocus = [buttons.pause, buttons.stop].some((it) => it === focusIn(moves));
    buttons.stop.hidden = !view.can.includes("stop");
    buttons.pause.hidden = !live || !buttons.stop.hidden;
    if (hadFocus) buttons[buttons.stop.hidden ? "pause" : "stop"].focus({ preventScroll: true });
    buttons.out.hidden = !view.crumbs.length;
    const names = view.branches.map(({ name, label }) => [name, label]);
    offer(branches, names, view.cursor.branch);
    const { kind, headline, details, full } = view.status;
    status.dataset.status = kind;
    status.title = [headline, ...details].join(" · ") + (full ? `\n${full}` : "");
    fill(status, html("b", headline), details.map((detail) => ` · ${detail}`).join(""));
  };
  return {
    element: html("div.toolbar", moves, branches, status),
    update: watch(["can", "cannot", "crumbs", "branches", "cursor", "status"], draw),
  };
}

/** The line under the toolbar. It says why a click did nothing, or asks which subgraph to enter. */
export function replyLine(act) {
  const element = html("div.reply", { role: "status" });
  let place;
  return {
    element,
    say: (text) => fill(element, text),
    chooseSubgraph({ choices, more }) {
      const enter = ({ name, label }) =>
        button("button", () => act({ do: "into", node: name }), label);
      const rest = more > 0 && `and ${counted(more, "more call")}: enter those from Calls`;
      fill(element, "Into which?", choices.map(enter), rest);
      element.querySelector("button").focus({ preventScroll: true });
    },
    update({ status, cursor, crumbs }) {
      const here = JSON.stringify(status.kind === "running" || [status.kind, cursor, crumbs]);
      if (here !== place) fill(element);
      place = here;
    },
  };
}
