// The way from the outermost graph to the subgraph that is shown.

import { button, fill, html, watch } from "./dom.js";

export function breadcrumb(act) {
  const element = html("nav.crumbs", { "aria-label": "Subgraph" });
  const draw = ({ crumbs }) => {
    const crumb = (name, depth) => {
      const leave = () => act({ do: "out", levels: crumbs.length - depth });
      if (depth === crumbs.length) return html("b", name);
      return [button("link", leave, { title: `Step out to ${name}` }, name), " › "];
    };
    element.hidden = !crumbs.length;
    fill(element, ["graph", ...crumbs].map(crumb));
  };
  return { element, update: watch(["crumbs"], draw) };
}
