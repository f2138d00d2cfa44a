// The form for tool calls that wait for approval. One call is decided by one click. With several,
// a click marks its call, and all are sent together.

import { counted, disableFor, fill, html, obstacle, watch } from "./dom.js";
import { edits, valueField } from "./fields.js";
import { drafted, field, refusalLine, submitButton } from "./forms.js";

function pendingRow(call, key, drafts, choose) {
  const allows = (type) => Boolean(choose) && call.allowed.includes(type);
  const verdict = (type, label, classes) =>
    submitButton(classes, label, () => choose(type), { "data-type": type });
  const approve = (allows("approve") || allows("edit")) && verdict("approve", "Approve", "primary");
  const reject = allows("reject") && verdict("reject", "Reject", "");
  const respond = allows("respond") && verdict("respond", "Reply", "");
  if (respond) respond.title = "Give the model this text as the tool's result. The tool is not run";
  const reason = (reject || respond) && field("textarea.field", "Reason", reject || respond);
  if (reason) {
    reason.placeholder = [reject && "why not", respond && "a reply"].filter(Boolean).join(", or ");
    drafted(reason, drafts, `${key} reason`);
  }
  const keys = call.fields.map((_, position) => `${key} ${position}`);
  const fields = call.fields.map((each, position) =>
    valueField(each, drafts, keys[position], allows("edit") && approve),
  );
  const more = call.more > 0 && html("span.term", `and ${counted(call.more, "more argument")}`);
  const asker = call.agent && html("span.term", `${call.agent} ›`);
  return {
    element: html(
      "div.pending",
      { role: "group", "aria-label": `Call of ${call.tool}` },
      call.about && html("div.about", call.about),
      html("div.arguments", asker, html("b", call.tool), fields, more, approve),
      reason && html("div.row.objection", reason, reject, respond),
    ),
    mayApprove: Boolean(approve),
    decision: (type) => ({
      question: call.question,
      type,
      edits: edits(keys, drafts),
      message: reason ? reason.value : "",
    }),
  };
}

export function approvalForm(act, live) {
  const drafts = new Map();
  const body = html("div");
  const refusal = refusalLine("decide", body);
  const element = html("div.approvals", body, refusal.element);
  let rows = [];
  let keys = [];
  let at, blocked;

  const chosen = () => keys.map((key) => drafts.get(`${key} type`));
  const send = (types) =>
    act({ do: "decide", at, calls: rows.map((row, index) => row.decision(types[index])) });
  const all = submitButton("", "Approve all", () => send(rows.map(() => "approve")));
  const submit = submitButton("primary", "Send decisions", () => send(chosen()));
  const tally = html("span.term");

  function mark() {
    const types = chosen();
    const decided = types.filter(Boolean).length;
    for (const go of body.querySelectorAll("button")) disableFor(go, blocked);
    if (rows.length < 2) return;
    rows.forEach((row, index) => {
      for (const go of row.element.querySelectorAll("button"))
        go.setAttribute("aria-pressed", go.dataset.type === types[index]);
    });
    tally.textContent = `${decided} of ${rows.length} decided`;
    all.hidden = !rows.every((row) => row.mayApprove);
    const objects = types.some((type) => type && type !== "approve");
    disableFor(all, blocked || (objects && "A call is marked otherwise. Press Send decisions."));
    disableFor(submit, blocked || (decided < rows.length && "Mark every call first."));
  }

  const draw = watch(["approvals"], ({ approvals }) => {
    const calls = approvals?.calls ?? [];
    at = approvals?.at;
    // A fork gives the same question another id.
    keys = calls.map((call, index) => JSON.stringify([at, index, { ...call, question: null }]));
    rows = calls.map((call, index) => {
      const choose = (type) => {
        if (calls.length === 1) return send([type]);
        drafts.set(`${keys[index]} type`, type);
        mark();
      };
      return pendingRow(call, keys[index], drafts, live && choose);
    });
    const footer = live && rows.length > 1 && html("div.row.tally", tally, all, submit);
    fill(body, ...rows.map((row) => row.element), footer);
    element.hidden = !rows.length;
  });
  return {
    element,
    update(view, waiting) {
      blocked = obstacle(view, "answer", waiting);
      draw(view);
      refusal.update(view);
      mark();
    },
  };
}
