// The Messages and Output tabs.

import { button, columned, fill, html, watch } from "./dom.js";
import { editButton } from "./state.js";
import { recent } from "./tables.js";

function originLink(place, role, act) {
  const title = `Go to the checkpoint that added this ${role} message`;
  const go = () => act({ do: "origin", place });
  return ["·", button("link.edit", go, { "aria-label": title, title }, "go to")];
}

export function messagesTab(act, live) {
  const bubble = ({ role, name, text, calls = [], fresh = false, place = null }, classes = "") =>
    html(
      `div.message.${classes}`,
      { "data-role": role },
      html(
        "div.speaker",
        html("b", role),
        name,
        fresh && html("span.tag.new", "new"),
        live && place != null && editButton(place, `this ${role} message`, act),
        live && place != null && originLink(place, role, act),
      ),
      html(
        "div.bubble",
        text,
        calls.map((call) => html("code.request", `→ ${call}`)),
      ),
    );
  const chat = recent("messages", "message", "The state holds no messages.", bubble, act, live);
  const arriving = html("div.messages");
  const drawArriving = watch(["tokens"], ({ tokens }) => {
    const typing = ({ node, text }) =>
      bubble({ role: "ai", name: `${node} is writing`, text }, "typing");
    fill(arriving, Object.values(tokens).map(typing));
  });
  return {
    element: html("div.chat", chat.element, arriving),
    followsEnd: true,
    update(view) {
      chat.update(view);
      drawArriving(view);
    },
  };
}

export function outputTab() {
  const element = html("div");
  const section = ({ node, when, text, traceback }) =>
    html(
      "section.printed",
      html("div.heading", html("b", node), when),
      text && columned(text),
      traceback && html("div.callout.bad", columned(traceback)),
    );
  const draw = ({ output }) =>
    fill(
      element,
      output.length ? output.map(section) : html("p.empty", "This step printed nothing."),
    );
  return { element, followsEnd: true, update: watch(["output"], draw) };
}
