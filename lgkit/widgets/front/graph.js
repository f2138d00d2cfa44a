// The picture is laid out once. A step changes only classes and labels.

import { breadcrumb } from "./breadcrumb.js";
import { camera } from "./camera.js";
import { button, fill, html, vector, watch } from "./dom.js";

const COMFORTABLE_SCALE = 0.9;

/** @returns {[any, Map<string, SVGElement>]} The picture, and its parts by id. */
function parsedPicture(svg) {
  const root = new DOMParser().parseFromString(svg, "image/svg+xml").documentElement;
  const parts = new Map();
  for (const element of root.querySelectorAll("[id]")) {
    parts.set(element.id, element);
    element.setAttribute("data-id", element.id);
    element.removeAttribute("id"); // Two panels may share a page.
  }
  return [root, parts];
}

function markNode(node, mark = {}) {
  const name = node.querySelector("text.name");
  node.plainLabel ??= name.textContent;
  name.textContent = (mark.before ?? "") + node.plainLabel + (mark.after ?? "");
  node.dataset.marks = mark.kinds ?? "";
  node.setAttribute("aria-label", `${node.dataset.name} ${node.dataset.marks}`.trim());
  node.querySelector("circle")?.remove();
  if (node.hasAttribute("role")) node.setAttribute("aria-pressed", Boolean(mark.plain));
  if (mark.stop) {
    const [cx, cy] = mark.stop;
    const conditions = mark.conditions?.map((text) => `Breakpoint ${text}`).join("\n");
    const title = conditions && vector("title", `${conditions}\nSet in Python. A click keeps it`);
    node.append(
      vector(`circle.stop.${mark.plain ? "" : "conditional"}`, { cx, cy, r: 5.5 }, title),
    );
  }
}

export function graph(act, live) {
  const frame = html("div.frame");
  const lens = camera(frame);
  const crumbs = breadcrumb(act);
  const tool = (label, sign, onclick) =>
    button("tool", onclick, { "aria-label": label, title: label }, sign);
  const tools = html(
    "div.tools",
    tool("Zoom out", "−", () => lens.zoom(0.75)),
    tool("Zoom in", "+", () => lens.zoom(1 / 0.75)),
    tool("Show the whole graph", "Fit", lens.fit),
  );
  const element = html(
    "div.graph",
    { role: "group", "aria-label": "Graph" },
    crumbs.element,
    frame,
    tools,
  );
  let parts = new Map();
  let marked = {};
  let steps = [];

  const toggle = (node) => act({ do: "breakpoint", node: node.dataset.id });
  frame.addEventListener("click", (event) => {
    const node = event.target.closest("[role=button]");
    if (node && event.detail < 2) toggle(node);
  });
  frame.addEventListener("keydown", (event) => {
    const node = event.target;
    const shift = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (shift) {
      const other = steps.at((steps.indexOf(node) + shift) % steps.length);
      [node.tabIndex, other.tabIndex] = [-1, 0];
      lens.reveal(other);
      other.focus({ preventScroll: true });
    } else if (event.key === "Enter" || event.key === " ") toggle(node);
    else return;
    event.preventDefault();
  });

  const drawPicture = watch(["picture"], ({ picture, crumbs: inside }) => {
    let root;
    [root, parts] = picture.svg ? parsedPicture(picture.svg) : [undefined, new Map()];
    fill(frame, root ?? html("p.empty", picture.problem));
    marked = {};
    steps = live ? [...frame.querySelectorAll(".node.step")] : [];
    for (const node of steps) {
      node.setAttribute("role", "button");
      node.tabIndex = node === steps[0] ? 0 : -1;
      node.querySelector("title").append("\nClick to set or clear a breakpoint");
      markNode(node);
    }
    // The panel keeps its shape on the way into a subgraph.
    for (const side of root && !inside.length ? ["width", "height"] : []) {
      const length = root.viewBox.baseVal[side] * COMFORTABLE_SCALE;
      element.parentNode.style.setProperty(`--graph-${side}`, `${Math.round(length)}px`);
    }
    lens.show(root);
  });
  const drawMarks = watch(["picture", "marks"], ({ marks }) => {
    for (const id of Object.keys({ ...marked, ...marks })) {
      const part = parts.get(id);
      if (!part || marks[id] === marked[id]) continue;
      if (part.classList.contains("node")) markNode(part, marks[id]);
      else part.dataset.marks = marks[id]?.kinds ?? "";
    }
    marked = marks;
  });
  const follow = watch(["picture", "cursor"], () => {
    const first = (kind) => frame.querySelector(`.node[data-marks~=${kind}]`);
    lens.reveal(first("next") ?? first("ran"));
  });

  return {
    element,
    update(view) {
      for (const draw of [crumbs.update, drawPicture, drawMarks, follow]) draw(view);
    },
  };
}
