// The grid of a report. The kernel writes its HTML, with users' text escaped, and hears its clicks.

import { html } from "./dom.js";
import { claimKeys } from "./keys.js";

const PATIENCE_MS = 1500;

function render({ model, el }) {
  const [page, opened] = [html("div"), html("div")];
  const waiting = html("div.report-strip", { role: "status", hidden: "" });
  waiting.append("Waiting for the kernel to end a cell. If it was restarted, run the cells again.");
  const element = html("div", { class: model.get("classes") }, page, opened, waiting);
  const saved = `.${model.get("saved_view")}`;
  const cover = html("style", `${saved}, .jp-OutputArea-child:has(${saved}) { display: none }`);
  let timer;
  let isToBeShown = false;

  /** Scroll if the panel below the opened run would be mostly out of sight. */
  function bringUp() {
    const room = window.innerHeight - opened.getBoundingClientRect().bottom;
    if (room < window.innerHeight / 3) opened.scrollIntoView({ block: "center" });
  }

  function markChosen() {
    for (const button of page.querySelectorAll("td button")) {
      const cell = button.dataset.do.replace(/ \d+$/, "");
      const isChosen = opened.querySelector(`[data-cell="${cell}"]`);
      button.setAttribute("aria-pressed", Boolean(isChosen));
    }
  }

  for (const [name, part] of Object.entries({ page, opened })) {
    const draw = () => {
      const focused = [...part.querySelectorAll(".lgk-button")].indexOf(document.activeElement);
      part.innerHTML = model.get(name);
      part.querySelectorAll(".lgk-button")[focused]?.focus();
      markChosen();
    };
    model.on(`change:${name}`, draw);
    draw();
  }
  element.addEventListener("click", (event) => {
    const action = event.target.closest("[data-do]")?.dataset.do;
    if (!action) return;
    timer ??= setTimeout(() => (waiting.hidden = false), PATIENCE_MS);
    model.send(action);
    isToBeShown = page.contains(event.target) && !action.startsWith("page");
  });
  model.on("msg:custom", () => {
    timer = clearTimeout(timer);
    waiting.hidden = true;
    if (isToBeShown) requestAnimationFrame(bringUp);
  });
  el.append(cover, element);
  return claimKeys(element);
}

export default { render };
