// Build elements. Children are appended as text nodes, so users' text is never read as markup.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

function filled(element, classes, parts) {
  element.classList.add(...classes.filter(Boolean).map((name) => `lgk-${name}`));
  for (const part of parts.flat(2)) {
    if (part == null || part === false || part === "") continue;
    if (typeof part !== "object" || part instanceof Node) element.append(part);
    else {
      for (const [name, value] of Object.entries(part)) {
        if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
        else if (value != null) element.setAttribute(name, value);
      }
    }
  }
  return element;
}

/** `html("td.path", {title}, "text")` makes `<td class="lgk-path" title=…>text</td>`. */
export function html(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return filled(document.createElement(tag), classes, parts);
}

export function vector(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return filled(document.createElementNS(SVG_NAMESPACE, tag), classes, parts);
}

export function fill(element, ...parts) {
  element.replaceChildren();
  return filled(element, [], parts);
}

/** Python counts two columns for a Chinese character, and fonts make it narrower. */
function widened(text) {
  const runs = text.split(/([\u2e80-\ua4cf\uf900-\ufaff\uff01-\uff60]+)/);
  return runs.map((run, index) => (index % 2 ? html("span.wide", run) : run));
}

/** Text in columns. It wraps, but a traceback's code and the `^^^` marks under it scroll. */
export function columned(text) {
  const pieces = text.split(/^(.*\n[ |]*[~^]+)$/m).map(widened);
  return html(
    "pre",
    pieces.map((piece, index) => (index % 2 ? html("span.unbroken", piece) : piece)),
  );
}

/**
 * A button that keeps the focus when it is disabled, so the arrow keys go on working. A click on it
 * then raises `lgk-refused`, with the reason.
 */
export function button(classes, onclick, ...parts) {
  const guarded = (event) => {
    const { ariaDisabled, reason } = event.currentTarget;
    const refused = new CustomEvent("lgk-refused", { bubbles: true, detail: reason });
    if (ariaDisabled !== "true") onclick(event);
    else if (event.detail < 2) event.currentTarget.dispatchEvent(refused);
  };
  return html(`button.${classes}`, { type: "button", onclick: guarded }, ...parts);
}

/** Disable a button for a reason, which becomes its tooltip. With no reason, enable it. */
export function disableFor(element, reason) {
  element.ownTitle ??= element.title;
  element.reason = reason;
  element.title = reason || element.ownTitle;
  element.setAttribute("aria-disabled", Boolean(reason));
}

/** Why a move cannot be asked for now, or nothing if it can. */
export function obstacle(view, move, waiting = false) {
  if (move && !view.can.includes(move)) return view.cannot?.[move] ?? "That cannot be done here.";
  return waiting && "The last click is still being carried out.";
}

/** The element that has the focus, also where the panel is in a shadow root. */
export function focusIn(element) {
  return element.getRootNode().activeElement;
}

/** Give a `<select>` its `[value, label]` choices. Rebuilding it would close it if open. */
export function offer(select, choices, chosen) {
  const signature = JSON.stringify(choices);
  if (select.offered !== signature) {
    select.offered = signature;
    fill(select, ...choices.map(([value, label]) => html("option", { value }, label)));
  }
  select.value = chosen;
}

/** Make a function of the view that calls `draw` only when one of the named parts is new. */
export function watch(names, draw) {
  let last;
  return (view) => {
    const stale = !last || names.some((name) => view[name] !== last[name]);
    last = view;
    if (stale) draw(view);
  };
}

/** Make a function that shows items in `parent`, and leaves those already there untouched. */
export function list(parent, draw) {
  let drawn = new Map();
  return (items) => {
    const wanted = new Map(items.map((item) => [item, drawn.get(item) ?? draw(item)]));
    for (const [item, element] of drawn) if (!wanted.has(item)) element.remove();
    let place = parent.firstChild;
    for (const element of wanted.values()) {
      if (element === place) place = place.nextSibling;
      else parent.insertBefore(element, place);
    }
    drawn = wanted;
  };
}

/** Apply a JSON merge patch (RFC 7386). What it does not touch keeps its identity. */
export function patched(target, patch) {
  const isRecord = (value) => value && typeof value === "object" && !Array.isArray(value);
  if (!isRecord(patch)) return patch;
  const result = isRecord(target) ? { ...target } : {};
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) delete result[key];
    else result[key] = patched(result[key], value);
  }
  return result;
}

/** The checkpoints from #0 to `tip`. */
export function lineTo(tree, tip) {
  const line = [];
  for (let number = tip; tree[number]; number = tree[number].parent) line.push(number);
  return line.reverse();
}

export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}
