// The anywidget entry point. The kernel sends one whole `snapshot`, then numbered patches.

import { html, patched } from "./dom.js";
import { claimKeys } from "./keys.js";
import { panel } from "./panel.js";

const MOVING =
  "start back step into out run goto origin enter fork fork_call vary answer decide send consent".split(
    " ",
  );
const SILENCE_MS = 1500;
const SILENCE =
  "Waiting for the kernel to end a cell. To end that cell now, and any run that it waits for, " +
  "interrupt the kernel (■ in the notebook's toolbar). After a restart, run the cells again.";

/**
 * Send moves one at a time. Of those made meanwhile, as by a held key, only the last is kept. One
 * that meets a run goes to `onDropped`.
 */
function courier(model, onSilence, onDropped) {
  let moving, queued, unheard, timer, running;
  const post = (action) => {
    unheard = Math.random().toString(36).slice(2);
    timer ??= setTimeout(() => onSilence(true), SILENCE_MS);
    model.send({ ...action, ticket: unheard });
    return unheard;
  };
  return {
    waiting: () => Boolean(moving),
    send(action) {
      if (!MOVING.includes(action.do)) post(action);
      else if (running) onDropped(action);
      else if (moving) queued = action;
      else moving = post(action);
    },
    hear({ heard, ended, status }) {
      if (heard.includes(unheard)) {
        timer = clearTimeout(timer);
        onSilence(false);
      }
      running = status.kind === "running";
      if (running && queued) {
        onDropped(queued);
        queued = undefined;
      }
      if (ended.includes(moving)) [moving, queued] = [queued && post(queued), undefined];
    },
  };
}

function render({ model, el }) {
  let { revision, view } = model.get("snapshot");
  let askedToCatchUp = false;
  const silence = html("div.silence", { role: "status", hidden: "" }, SILENCE);
  const post = courier(
    model,
    (silent) => (silence.hidden = !silent),
    // The panel is about to be updated, which would take the reason away again.
    (action) => action.repeat || queueMicrotask(() => say(view.cannot.step)),
  );
  const { element, update, say } = panel((action) => {
    post.send(action);
    show();
  }, true);
  const show = () => update({ ...view, tree: view.trees[view.crumbs.length] }, post.waiting());
  element.firstChild.after(silence);
  // The saved view beneath this one is for readers who have no kernel.
  const saved = `.${model.get("saved_view")}`;
  const cover = html("style", `${saved}, .jp-OutputArea-child:has(${saved}) { display: none }`);

  function refresh() {
    const snapshot = model.get("snapshot");
    const patch = model.get("patch");
    if (snapshot.revision > revision) ({ revision, view } = snapshot);
    if (patch.revision === revision + 1)
      [revision, view] = [patch.revision, patched(view, patch.view)];
    if (patch.revision > revision) {
      if (!askedToCatchUp) model.send({ do: "catch up" });
      askedToCatchUp = true;
      return;
    }
    askedToCatchUp = false;
    if (!element.parentNode) el.append(cover, element);
    post.hear(view);
    show();
  }

  model.on("change:snapshot", refresh);
  model.on("change:patch", refresh);
  refresh();
  return claimKeys(element);
}

export default { render };
