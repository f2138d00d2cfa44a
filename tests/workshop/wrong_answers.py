"""For each exercise, answers that a learner might well give, and the point that each must fail."""

WRONG = {
    "1.1": {
        "'SNOW again?'": """
            wet = any(word in state["question"] for word in ("weather", "rain", "snow"))
            return {"topic": "weather" if wet else "chat"}""",
        "and no other key": 'return {**state, "topic": "weather"}',
    },
    "1.2": {
        "goes to hours alone": """
            desks.add_edge(START, "sort")
            desks.add_conditional_edges("sort", by_topic, {"weather": "weather", "chat": "chat",
                                                           "hours": "chat"})""",
    },
    "1.3": {
        "Each node runs once": """
            store.add_node("in_stock", lambda s: {"found": [p for p in s["found"] if p["stock"]]})
            store.add_edge("within_budget", "in_stock").add_edge("in_stock", "recommend")""",
    },
    "2.1": {"total is the sum": "items: Annotated[list, operator.add]\ntotal: int\nlast: str"},
    "2.2": {
        "The oldest items fall out": "return (old + update)[:3]",
        "Lists of any length": "return old[-1:] + update",
        "The old list is left alone": "old.extend(update)\nreturn old[-3:]",
    },
    "2.3": {"The graph runs": "total: int\nquantity: int = 1\nshipping: int = 5"},
    "3.1": {
        "A good last attempt": """
            if state["retries"] >= 2:
                return "give up"
            return "good" if state["score"] >= 7 else "retry" """,
    },
    "3.2": {
        "There is no fourth ring": """
            courier.add_conditional_edges("ring", lambda s: "hand_over" if s["opened"]
                                          else "leave_card" if s["rings"] > 3 else "ring")""",
        "The graph runs": 'courier.add_edge("ring", "ring")',
    },
    "3.3": {
        "'Do not publish'": """
            said = state["verdict"].lower()
            return next((word for word in ("publish", "reject") if word in said), "human")""",
        "More or less than the word": """
            said = state["verdict"].strip().lower()
            return next((w for w in ("publish", "reject") if said.startswith(w)), "human")""",
    },
    "4.1": {
        "Two calls give two": "return run_tool(state)",
        "the id of its own call": """
            calls = state["messages"][-1].tool_calls
            results = [by_name[c["name"]].invoke(c["args"]) for c in calls]
            return {"messages": [ToolMessage(r, tool_call_id=calls[0]["id"]) for r in results]}""",
    },
    "4.2": {
        "Both tools run": """
            bound = model.bind_tools(tools)
            builder.add_node("agent", lambda s: {"messages": [bound.invoke(s["messages"])]})
            builder.add_node("tools", ToolNode(tools)).add_edge(START, "agent")
            builder.add_conditional_edges("agent", tools_condition)""",
    },
    "4.3": {
        "and nothing else": """
            for token, _ in graph.stream({"messages": question}, stream_mode="messages"):
                yield token.content""",
        "several pieces": 'yield graph.invoke({"messages": question})["messages"][-1].content',
    },
    "5.1": {"the state keeps 8": "return old + update"},
    "5.2": {
        "ship runs once": """
            warehouse.add_edge(START, "pick").add_edge("pick", "pack").add_edge(START, "charge")
            warehouse.add_edge("pack", "ship").add_edge("charge", "ship")""",
        "If the bank is slow": """
            warehouse.add_edge(START, "pick").add_edge("pick", "pack").add_edge(START, "charge")
            warehouse.add_edge("pack", "ship")""",
        "Neither waits": """
            warehouse.add_edge(START, "charge").add_edge("charge", "pick")
            warehouse.add_edge("pick", "pack").add_edge("pack", "ship")""",
    },
    "5.3": {
        "The graph runs": 'return [Send("quote", {"supplier": s}) for s in state["suppliers"]]',
        "Only the suppliers in": """
            return [Send("quote", {**state, "supplier": name}) for name in UNIT_PRICES]""",
    },
    "6.1": {
        "After 'no'": 'return {"approved": state["amount"] <= 500 or interrupt("OK?")}',
        "cancels it": """
            yeses = (True, "yes", "ok")
            return {"approved": state["amount"] <= 500 or interrupt("OK?") in yeses}""",
        "Any other answer": """
            return {"approved": state["amount"] <= 500 or interrupt("OK?") not in (False, "no")}""",
    },
    "6.2": {
        "After False the charges": """
            agreed = interrupt("Pay now?")
            charges.append(state["amount"])
            return {"outcome": "paid" if agreed else "cancelled"}""",
        "After 'no' the charges": """
            if not interrupt("Pay now?"):
                return {"outcome": "cancelled"}
            charges.append(state["amount"])
            return {"outcome": "paid"}""",
    },
    "6.3": {
        "After 301 it asks again": """
            answer = interrupt("How much?")
            if not isinstance(answer, int):
                answer = interrupt("A number, please.")
            return {"amount": answer}""",
        "Of 300, 300 is accepted": """
            while not (type(answer := interrupt("?")) is int and 1 < answer < state["amount"]):
                pass
            return {"amount": answer}""",
        "After -5 it asks again": """
            while not (type(answer := interrupt("?")) is int and answer <= state["amount"]):
                pass
            return {"amount": answer}""",
        "Your code comes to an end": """
            while True:
                try:
                    return {"amount": int(interrupt("How much?"))}
                except Exception:
                    continue""",
    },
    "7.1": {
        "Your code runs": """
            values = graph.get_state({"configurable": {"thread_id": thread}}).values
            return [message.content for message in values["messages"]]""",
    },
    "7.2": {
        "A restart carries on": "return counter.compile(checkpointer=InMemorySaver())",
        "Another file": """
            return counter.compile(checkpointer=globals().setdefault("kept", InMemorySaver()))""",
    },
    "7.3": {
        "Another customer": """
            saved = store.get(("customers",), "wishes")
            products = [*(saved.value["products"] if saved else []), product]
            store.put(("customers",), "wishes", {"products": products})
            return {"messages": [("ai", ", ".join(products))]}""",
    },
    "8.1": {
        "Twelve mugs cost": 'trip.fork(2, {"quantity": 12}, name="twelve")\ntrip.run()',
        "called only once": 'trip.fork(0, {"request": "12 mugs"}, name="twelve")\ntrip.run()',
    },
    "8.2": {
        "starts before price": 'survey.sweep({str(n): {"quantity": n} for n in range(15, 26)})',
        "most is the largest": """
            table = survey.sweep({str(n): {"quantity": n} for n in range(15, 26)}, at=1)
            most = int(table[table["total"] > 200].index[0])""",
    },
    "8.3": {
        "before multiply": "return graph.invoke(None, graph.update_state(thread, update))",
        "due beside another node": """
            for before in graph.get_state_history(thread):
                if before.next == (node,):
                    return graph.invoke(None, graph.update_state(before.config, update))""",
        "a fork of the latest": """
            before = [s for s in graph.get_state_history(thread) if node in s.next][-1]
            return graph.invoke(None, graph.update_state(before.config, update))""",
    },
    "9.1": {"A camera is": 'return {"replacement": warehouse.invoke({"product": state["item"]})}'},
    "9.2": {"calls and results are not": "return worker.invoke(state)"},
    "9.3": {
        "The next turn follows": """
            if "broken" in state["messages"][-1].content:
                return Command(goto="workshop")""",
    },
    "10.1": {
        "the answer 5000": """
            paid = interrupt("How much?") if state["amount"] > 500 else state["amount"]
            return {"paid": paid, "answer": "Done."}""",
        "500 is paid at once": """
            paid = state["amount"] if state["amount"] < 500 else interrupt("How much?")
            return {"paid": min(paid, state["amount"]), "answer": f"Paid {paid}."}""",
        "120 is paid at once": """
            paid = state["amount"] if state["amount"] <= 100 else interrupt("How much?")
            return {"paid": min(paid, state["amount"]), "answer": f"Paid {paid}."}""",
        "no sum is not taken for one": """
            paid = state["amount"] if state["amount"] <= 500 else interrupt("How much?")
            return {"paid": paid, "answer": f"We have refunded {paid}."}""",
    },
    "10.2": {"PERSON": 'return "human" if "person" in state["question"] else state["intent"]'},
    "10.3": {
        "whose node failed": """
            found = {t: desk.get_state({"configurable": {"thread_id": t}}) for t in threads}
            return {t: next((i.value for i in s.interrupts), "?") for t, s in found.items()
                    if s.next}""",
    },
    "11.1": {
        "The next ticket starts": """
            def rewrite(state):
                return {"retries": state.get("retries", 0) + 1}""",
    },
    "11.2": {
        "A poor advice answer": """
            def back_to_desk(state):
                return state.get("desk", "delivery")""",
    },
    "11.3": {
        "Nothing is paid": """
            def pick_desk(state):
                large = state["intent"] == "refund" and state["amount"] > 500
                return "approval" if large and "approved" not in state else state["intent"]""",
        "What worked before": """
            def pick_desk(state):
                if state["intent"] != "refund":
                    return state["intent"]
                if state["amount"] > 500 and state.get("approved") is None:
                    return "approval"
                return "refund" if state.get("approved") else "decline" """,
    },
    "11.4": {
        "the next large refund asks": """
            def open_ticket(state):
                fresh = {"escalated": False, "retries": 0, "approved": False}
                return {**triage(state["question"]), **fresh}""",
        "The mend of exercise 11.1": """
            def open_ticket(state):
                fresh = {"escalated": False, "retries": state.get("retries", 0), "approved": None}
                return {**triage(state["question"]), **fresh}""",
    },
    "11.5": {
        "The customer is told": 'def human(state):\n    return {"escalated": True}',
        "next, easy one is not": """
            def open_ticket(state):
                fresh = {"escalated": True, "retries": 0, "approved": None}
                return {**triage(state["question"]), **fresh}""",
    },
    "12.1": {
        "Your code runs": """
            builder.add_conditional_edges(START, lambda state: state["topic"], {"buy": "sales"},
                                          default="human")""",
    },
    "12.2": {"gives 404": 'return {"status": snapshot.values.get("outcome", "waiting")}'},
    "12.3": {
        "A second decision": """
            if not (await orders.aget_state(config)).values:
                raise HTTPException(409)""",
        "for a cancelled order": """
            values = (await orders.aget_state(config)).values
            if not values or values.get("outcome") == "ordered":
                raise HTTPException(409)""",
    },
    "13.1": {
        "is its own, and not its agent's": 'return list(trace.index[trace["status"] == "failed"])',
        "Each of several": """
            return list(trace.query("status == 'failed' and kind != 'agent'").index[-1:])""",
        "after calls that went well": """
            failed = trace.index[trace["status"] == "failed"]
            return [each for each in failed if each not in set(trace["parent"])]""",
        "whose own node failed": """
            return list(trace.query("status == 'failed' and kind != 'agent'").index)""",
        "A question is no failure": """
            odd = trace[trace["status"] != "done"]
            return list(odd.index.difference(odd["parent"].dropna()))""",
    },
    "13.2": {
        "it is the first": """
            replies = {p: model_call.retry(system=p)["output"].iloc[0] for p in prompts}
            good = (p for p, r in replies.items() if repr(order) in str(r.tool_calls))
            return next(good, None)""",
        "If none works": """
            for prompt in prompts:
                if f"'{order}" in str(model_call.retry(system=prompt)["output"].iloc[0].tool_calls):
                    return prompt""",
    },
    "13.3": {
        claim: f"""
            case = lgkit.debug(desk, SECOND, tools={policies})
            case.run(), case.approve(), case.run()
            track_call = case.trace().query("name == 'track'").index[0]
            case.fork(call=track_call, result="in Bergen", name="found")
            case.run(), case.{decision}(), case.run()"""
        for claim, policies, decision in [
            ("paid once", {}, "approve"),
            ("comes from the record", {}, "reject"),
            ("the refund is made", '{"refund": lambda order, amount: "Pretended."}', "approve"),
        ]
    },
    "14.1": {
        "asks about exactly 500": "sharp = EXAMPLES",
        "A right desk passes": 'sharp = [example("large", "501", paid=501)]',
    },
    "14.2": {
        "once in ten tries": "assert lgkit.evaluate(graph, EXAMPLES, repeats=3).passed",
        "flaky on 120": """
            assert lgkit.evaluate(graph, EXAMPLES[:2]).passed
            assert lgkit.evaluate(graph, EXAMPLES[2:], repeats=10).passed""",
        "always misreads 120": "return lgkit.evaluate(graph, EXAMPLES, repeats=10).passed",
    },
    "14.3": {
        "The model slips": """
            kept.fork(1, {"amount": 89}, name="slip")
            kept.run(), kept.resume(False)""",
        "The manager refuses": """
            kept.fork(call=kept.trace().index[0], result="89", name="slip")
            kept.run()""",
    },
}
