// The State tab. The kernel sends a value's parts only when it is opened.

import { button, columned, counted, fill, html, watch } from "./dom.js";

const ROOT = 0;
const PAGE = 50;

export function editButton(place, label, act) {
  const attributes = { "aria-label": `Edit ${label}`, title: "Edit this in a new branch" };
  return button("link.edit", () => act({ do: "edit", place }), attributes, "edit");
}

export function stateTab(act, live) {
  const element = html("div.state");
  const opened = new Set();
  let places;

  function toggle(place) {
    const opening = !opened.delete(place);
    if (opening) opened.add(place);
    draw();
    act({ do: "open", place, count: opening ? PAGE : 0 });
  }

  function inside(place) {
    const { parts = [], more, whole } = places[place];
    const showMore = () => act({ do: "open", place, count: parts.length + PAGE });
    const rest = more > 0 && counted(more, "more item");
    return [
      whole && columned(whole),
      parts.map(branch),
      rest &&
        (live
          ? button("link.earlier", showMore, rest)
          : html("p.aside", `${rest}, left out of this page`)),
    ];
  }

  function branch(place) {
    const { key, text, size, opens, changed } = places[place];
    const open = opens && opened.has(place);
    const attributes = { "aria-expanded": open, "data-place": place };
    const row = html(
      "div.entry",
      opens ? button("key", () => toggle(place), attributes, key) : html("span.key", key),
      html(
        changed && !open ? "span.text.touched" : "span.text",
        { title: text },
        html("span", text),
      ),
      html("span.size", changed && html("b", "changed · "), size),
      live && editButton(place, key, act),
    );
    return html("div", row, open && html("div.inside", inside(place)));
  }

  function draw() {
    const focused = element.querySelector("[data-place]:focus")?.dataset.place;
    const { parts, text } = places[ROOT];
    fill(
      element,
      parts?.length ? inside(ROOT) : html("p.empty", parts ? "The state is empty." : text),
    );
    element.querySelector(`[data-place="${focused}"]`)?.focus({ preventScroll: true });
  }

  const update = watch(["state"], (view) => {
    places = view.state;
    draw();
  });
  return { element, update };
}
