// Keep what is typed in the panel from the notebook, to which "d d" means "delete this cell".

const SUPPRESS = "data-lm-suppress-shortcuts";

function isForNotebook(event) {
  const saves = (event.ctrlKey || event.metaKey) && event.key.toLowerCase() === "s";
  const runsCell = event.shiftKey && event.key === "Enter";
  return saves || (runsCell && !event.composedPath()[0].matches("input, textarea"));
}

/** Returns a function that undoes this. */
export function claimKeys(element) {
  // Notebook 7 hears a key before the panel does, and only a mark on the target itself stops it.
  const mark = (event) => {
    const [target] = event.composedPath();
    if (element.contains(target)) target.toggleAttribute(SUPPRESS, !isForNotebook(event));
  };
  window.addEventListener("keydown", mark, true);
  // JupyterLab hears it afterwards, and would cancel a field's line break and its undo.
  element.addEventListener("keydown", (event) => isForNotebook(event) || event.stopPropagation());
  return () => window.removeEventListener("keydown", mark, true);
}
