import { button, html } from "./dom.js";
import { settingsTab } from "./settings.js";
import { stateTab } from "./state.js";
import { compareTab, diffTab, findingsTab } from "./tables.js";
import { messagesTab, outputTab } from "./transcript.js";
import { callsTab } from "./waterfall.js";

const total = ({ rows, hidden }) => Object.keys(rows).length + hidden;
const capped = (count) => (count > 99 ? "99+" : count);
/**
 * Each tab's name, the function that makes it, and the one that gives its badge.
 * @type {[string, Function, Function?][]}
 */
const TABS = [
  ["Diff", diffTab],
  ["State", stateTab],
  ["Messages", messagesTab, (view) => Object.keys(view.tokens).length && "…"],
  ["Output", outputTab, (view) => (view.failures.length ? "!" : view.output.length)],
  ["Calls", callsTab, (view) => view.calls.count],
  ["Compare", compareTab],
  ["Findings", findingsTab, (view) => total(view.findings)],
  ["Settings", settingsTab],
];

export function tabs(act, live) {
  const sheet = html("div.sheet", { role: "tabpanel", tabindex: 0 });
  const all = TABS.map(([name, make, count]) => {
    const badge = html("span.badge", { "aria-hidden": true, "data-tab": name });
    const tab = { name, count, badge, ...make(act, live) };
    const click = (event) => {
      select(tab);
      // After a click with the mouse, the arrow keys should go on stepping.
      if (event.detail) sheet.focus({ preventScroll: true });
    };
    tab.handle = button(
      "tab",
      click,
      { role: "tab" },
      html("span", { "data-text": name }, name),
      badge,
    );
    return tab;
  });
  const strip = html(
    "div.strip",
    { role: "tablist" },
    all.map((tab) => tab.handle),
  );
  let view, current;

  function select(chosen) {
    if (current?.name === "Compare" && chosen !== current) {
      queueMicrotask(() => act({ do: "comparing", on: false }));
    }
    current = chosen;
    for (const tab of all) {
      tab.handle.setAttribute("aria-selected", tab === chosen);
      tab.handle.tabIndex = tab === chosen ? 0 : -1;
    }
    sheet.setAttribute("aria-label", chosen.name);
    sheet.closest(".lgk")?.setAttribute("data-tab", chosen.name);
    sheet.replaceChildren(chosen.element);
    if (view) chosen.update(view);
    chosen.shown?.();
    sheet.scrollTop = chosen.followsEnd ? sheet.scrollHeight : 0;
  }

  strip.addEventListener("keydown", (event) => {
    const shift = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!shift) return;
    event.preventDefault();
    select(all.at((all.indexOf(current) + shift) % all.length));
    current.handle.focus();
  });
  select(all[0]);

  return {
    element: html("div.tabs", strip, sheet),
    update(latest, waiting) {
      const failed = latest.failures.length && !view?.failures.length;
      view = latest;
      for (const { badge, count } of all) badge.dataset.count = capped(count?.(view) || "");
      if (failed && !["Output", "Calls"].includes(current.name)) select(all[0]);
      const atEnd =
        current.followsEnd && sheet.scrollHeight - sheet.scrollTop - sheet.clientHeight < 24;
      current.update(view, waiting);
      if (atEnd) sheet.scrollTop = sheet.scrollHeight;
    },
  };
}
