// The exported page's stand-in for the kernel in the Calls tab: folding, scrolling and opening.

const WINDOW = 100;

export function recordedTrace({ calls, pool }) {
  const folded = new Set();
  let first, inspector;

  function open(id) {
    const call = calls[id];
    const parts = (name) => call[name].map((index) => pool[index]);
    inspector = call && { ...call, opening: parts("opening"), parts: parts("parts") };
  }

  return {
    /** Tells whether the action was one of this tab's. */
    act(action) {
      if (action.do === "fold") folded.delete(action.id) || folded.add(action.id);
      else if (action.do === "scroll") first = action.first;
      else if (action.do === "inspect" || action.do === "enter") open(action.id);
      else return false;
      return true;
    },
    /** Gives the parts of the view, for all the rows from #0 to the cursor. */
    describe(all) {
      const shown = [];
      for (let index = 0; index < all.length; index++) {
        const row = all[index];
        shown.push(folded.has(row.id) ? { ...row, folded: true } : row);
        if (folded.has(row.id)) index += row.inside ?? 0;
      }
      const start = Math.min(first ?? Infinity, Math.max(shown.length - WINDOW, 0));
      const rows = shown.slice(start, start + WINDOW).map((row, index) => [start + index, row]);
      const length = shown.length;
      return { calls: { rows: Object.fromEntries(rows), length, count: all.length }, inspector };
    },
  };
}
