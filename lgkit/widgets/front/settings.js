// The Settings tab. What is typed stays while the cursor moves, until a fork has taken it.

import { counted, disableFor, fill, html, obstacle, watch } from "./dom.js";
import { edits, valueField } from "./fields.js";
import { field, refusalLine, submitButton } from "./forms.js";

const SECTIONS = { context: "Context", config: "Configurable" };

export function settingsTab(act, live) {
  const drafts = new Map();
  const keyOf = ({ section, name }) => `${section} ${name}`;
  let view, sent;
  const go = submitButton("primary", "Fork with these", () => {
    const { rows } = view.settings;
    const editable = rows.filter(({ kind }) => kind !== "fixed");
    const typed = edits(editable.map(keyOf), drafts);
    sent = { at: view.cursor.at, entries: Object.keys(view.tree).length, drafts: new Map(drafts) };
    act({
      do: "vary",
      at: sent.at,
      name: name.value,
      edits: typed.map(([index, text]) => [editable[index].section, editable[index].name, text]),
    });
  });
  const name = field("input.field.name", "Name of the branch with these settings", go);
  name.placeholder = "branch name";
  const body = html("div");
  const lead = html("span.term");
  const refusal = refusalLine("vary", body);
  const footer = html("div.varying", html("div.row", lead, name, go), refusal.element);

  const entry = (row) => {
    const element = valueField(row, drafts, keyOf(row), live && go);
    if (row.changed) element.append(html("span.tag", { title: "Set by a fork" }, "forked"));
    return element;
  };
  const draw = ({ settings: { rows, more } }) => {
    const section = ([key, title]) => {
      const own = rows.filter((row) => row.section === key);
      return own.length > 0 && html("section", html("b", title), own.map(entry));
    };
    fill(
      body,
      Object.entries(SECTIONS).map(section),
      more > 0 && html("p.aside", counted(more, "more field")),
      !rows.length && html("p.empty", "This run has no context, and no fields in configurable."),
    );
    footer.hidden = !live || rows.every(({ kind }) => kind === "fixed");
  };
  const drawNew = watch(["settings"], draw);

  return {
    element: html("div.settings", body, footer),
    update(latest, waiting) {
      view = latest;
      if (sent && !waiting && !view.consent) {
        if (!view.refusal && view.tree[sent.entries]?.parent === sent.at) {
          for (const [key, text] of sent.drafts) if (drafts.get(key) === text) drafts.delete(key);
          name.value = "";
          draw(view);
        }
        sent = undefined;
      }
      drawNew(view);
      refusal.update(view);
      lead.textContent =
        view.status.kind === "done"
          ? "The run ends here, so go back first."
          : `For the steps after #${view.cursor.at}`;
      disableFor(go, obstacle(view, "fork", waiting));
    },
  };
}
