// The exported page's entry point: the panel, with a recording in place of the kernel.

import { panel } from "./panel.js";
import { recordedRun } from "./recorded.js";

const recorded = recordedRun(JSON.parse(document.getElementById("run").textContent));
const page = panel((action) => recorded.act(action) && page.update(recorded.describe()), false);
document.querySelector("main").append(page.element);
page.update(recorded.describe());
page.element.focus({ preventScroll: true });
