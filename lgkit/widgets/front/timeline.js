// The checkpoint tree: a lane for each branch, a column for each step. Only what is in sight is drawn.

import { fitted, layOut } from "./columns.js";
import { button, fill, html, lineTo, vector, watch } from "./dom.js";

const LANE = 54;
const TOP = 20;
const CORNER = 12;
const INSET = 50;

/** It changes lanes in the gap between two columns, where there is no caption to cross. */
function link(from, to, classes) {
  const gap = to.x - to.width / 2;
  const turn = Math.sign(to.y - from.y) * CORNER;
  const down = `H${gap - CORNER}q${CORNER} 0 ${CORNER} ${turn}V${to.y - turn}q0 ${turn} ${CORNER} ${turn}`;
  return vector(`path.wire.${classes}`, { d: `M${from.x} ${from.y}${turn ? down : ""}H${to.x}` });
}

function tooltip(text, full) {
  return vector("title", full ? `${text}\n${full}` : text);
}

function idleDot(number, row, { x, y }, classes) {
  return vector(
    `g.checkpoint.idle.${classes}`,
    { transform: `translate(${x} ${y})`, "data-number": number },
    vector("title", `#${number} ${row.full} changed nothing`),
    vector("rect.target", { x: -8, y: -15, width: 16, height: 30 }),
    vector("circle.ring", { r: 7.5 }),
    vector("circle.bead", { r: 4 }),
  );
}

function dot(number, row, { x, y, width }, classes, caption) {
  const half = number > 999 ? 17 : number > 99 ? 14 : 11;
  const pill = (name, grow) => {
    const [across, down] = [half + grow, 11 + grow];
    const box = { x: -across, y: -down, width: 2 * across, height: 2 * down, rx: down };
    return vector(`rect.${name}`, box);
  };
  const diamond = (name, grow) =>
    vector(`path.${name}`, {
      d: `M${-half - 3 - grow} 0L0 ${-14 - grow}L${half + 3 + grow} 0L0 ${14 + grow}z`,
    });
  const shape = row.edit ? diamond : pill;
  return vector(
    `g.checkpoint.${classes}`,
    { transform: `translate(${x} ${y})`, "data-number": number },
    tooltip(`#${number} ${row.label}`, row.full),
    vector("rect.target", { x: -width / 2 + 8, y: -15, width: width - 16, height: LANE - 2 }),
    shape("ring", row.edit ? 4 : 3.5),
    shape("bead", 0),
    vector("text.number", { y: 4 }, String(number)),
    caption(row.label, x),
  );
}

export function timeline(act) {
  const names = html("div.lanes");
  const canvas = vector("svg.tree", { role: "img", "aria-label": "Checkpoint tree" });
  const track = html("div.track", canvas);
  const scroller = html("div.scroller", { tabindex: -1 }, names, track);
  const slider = html("input.slider", { type: "range", min: 0, "aria-label": "Checkpoint" });
  let view, line, onLine, lanes, columns, pitch, widths, offsets, scrubbing;

  const spot = (depth, lane) => ({
    x: INSET + offsets[depth],
    y: TOP + (lanes.get(lane) ?? 0) * LANE,
    width: widths[depth],
  });
  const point = (number) => spot(view.tree[number].depth, view.tree[number].lane);
  const room = () => scroller.clientWidth - names.offsetWidth;

  function paint() {
    if (!pitch) return;
    const [left, right] = [
      scroller.scrollLeft - 3 * pitch,
      scroller.scrollLeft + room() + 3 * pitch,
    ];
    const inSight = columns.filter((_, depth) => offsets[depth] > left && offsets[depth] < right);
    const font = `11px ${getComputedStyle(canvas).fontFamily}`;
    // The first column has only the inset to its left.
    const caption = (text, x = Infinity) =>
      vector("text.caption", { y: 28 }, fitted(text, Math.min(pitch - 8, 2 * x), font));
    const [wires, dots] = [[], []];
    const here = view.tree[view.cursor.at].depth;
    for (const number of inSight.flat()) {
      const row = view.tree[number];
      const kind = !onLine.has(number) ? "" : row.depth > here ? "ahead" : "behind";
      if (row.parent != null) {
        wires[kind ? "push" : "unshift"](link(point(row.parent), point(number), kind));
      }
      const classes = number === view.cursor.at ? `${kind}.cursor` : kind;
      dots.push((row.idle ? idleDot : dot)(number, row, point(number), classes, caption));
    }
    for (const { name, tip, ahead, full } of view.branches) {
      if (!ahead) continue;
      const to = spot(view.tree[tip].depth + 1, name);
      const classes = name === view.cursor.branch ? "due.ahead" : "due";
      wires.push(link(point(tip), to, classes));
      const place = { transform: `translate(${to.x} ${to.y})` };
      const circle = vector("circle", { r: 10 });
      dots.push(vector(`g.ghost.${classes}`, place, tooltip(ahead, full), circle, caption(ahead)));
    }
    fill(canvas, wires, dots);
  }

  function arrange() {
    if (!view || room() <= 0) return;
    const steps = Math.max(...view.branches.map((b) => view.tree[b.tip].depth + (b.ahead ? 1 : 0)));
    const span = Math.max(steps, columns.length - 1);
    ({ pitch, widths, offsets } = layOut(view, columns, span + 1, room() - 2 * INSET - 1));
    track.style.width = `${offsets[span] + 2 * INSET}px`;
    track.style.height = `${lanes.size * LANE + 2}px`;
    const { x, y } = point(view.cursor.at);
    const [left, top] = [scroller.scrollLeft, scroller.scrollTop];
    if (x - INSET < left) scroller.scrollLeft = x - INSET - pitch;
    else if (x + pitch + INSET > left + room()) scroller.scrollLeft = x + pitch + INSET - room();
    if (y - TOP < top || y + LANE - TOP > top + scroller.clientHeight)
      scroller.scrollTop = y - LANE - TOP;
    // While the whole branch is in sight, the thumb sits under the cursor's checkpoint.
    const length = offsets[line.length - 1];
    slider.style.marginLeft = `${names.offsetWidth + INSET - 8}px`;
    slider.style.width = `${Math.min(length + 16, room() - INSET - 8)}px`;
    placeThumb();
    paint();
  }

  function placeThumb() {
    if (!scrubbing) slider.value = view.tree[view.cursor.at].depth;
    // A slider's stops are evenly spaced, and columns are not.
    const even = slider.value / (line.length - 1 || 1);
    const share = pitch ? offsets[slider.value] / (offsets[line.length - 1] || 1) : even;
    const length = Number.parseFloat(slider.style.width) - 16 || 0;
    slider.style.setProperty("--lgk-filled", `${100 * share}%`);
    slider.style.setProperty("--lgk-shift", `${(share - even) * length}px`);
    slider.setAttribute("aria-valuetext", `#${line[slider.value]}`);
  }

  const drawLanes = watch(["branches", "cursor"], ({ branches, cursor }) => {
    const signature = JSON.stringify([cursor.branch, branches.map(({ name }) => name)]);
    if (names.drawn === signature) return;
    names.drawn = signature;
    const lane = ({ name, label }) => {
      const attributes = { title: label, tabindex: -1, "aria-current": name === cursor.branch };
      return button("lane", () => act({ do: "goto", ref: name }), attributes, label);
    };
    fill(names, branches.map(lane));
  });
  const drawTree = watch(["tree", "branches", "cursor"], (latest) => {
    view = latest;
    lanes = new Map(view.branches.map(({ name }, index) => [name, index]));
    line = lineTo(view.tree, view.branches[lanes.get(view.cursor.branch)].tip);
    onLine = new Set(line);
    columns = [];
    for (const number in view.tree) {
      const { depth } = view.tree[number];
      columns[depth] ??= [];
      columns[depth].push(Number(number));
    }
    slider.max = line.length - 1;
    pitch = undefined; // Until the new tree has been laid out, there is nothing to paint.
    placeThumb();
    arrange();
  });

  canvas.addEventListener("pointerdown", (event) => {
    const number = event.target.closest("[data-number]")?.dataset.number;
    if (number && event.button === 0) act({ do: "goto", ref: Number(number) });
  });
  slider.addEventListener("input", () => {
    scrubbing = true;
    placeThumb();
    act({ do: "goto", ref: line[slider.value] });
  });
  scroller.addEventListener("scroll", paint, { passive: true });
  new ResizeObserver(() => requestAnimationFrame(arrange)).observe(scroller);

  return {
    element: html("div.timeline", scroller, slider),
    update(latest, waiting) {
      drawLanes(latest);
      drawTree(latest);
      if (scrubbing && !waiting) {
        scrubbing = false;
        placeThumb();
      }
    },
  };
}
