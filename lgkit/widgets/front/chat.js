// The field for a chat's next turn. It is hidden during a turn, and keeps what was typed.

import { disableFor, html, obstacle } from "./dom.js";
import { field, refusalLine, submitButton } from "./forms.js";

export function chatForm(act) {
  let view, sent;
  const go = submitButton("primary", "Send", () => {
    sent = { text: input.value, entries: Object.keys(view.tree).length };
    act({ do: "send", at: view.cursor.at, text: input.value });
  });
  const input = field("textarea.field", "Next message", go);
  input.placeholder = "the user's next message";
  const refusal = refusalLine("send", input);
  const element = html("div.turn", html("div.row", input, go), refusal.element);
  return {
    element,
    update(latest, waiting) {
      view = latest;
      refusal.update(view);
      element.hidden = !view.can.includes("send") || Boolean(view.consent);
      disableFor(go, obstacle(view, "send", waiting));
      if (!sent || waiting || view.consent) return;
      const arrived = Object.keys(view.tree).length > sent.entries;
      if (arrived && input.value === sent.text) input.value = "";
      sent = undefined;
    },
  };
}
