"""Right answers that are unlike the solution. A check that refuses one is too strict."""

RIGHT = {
    "2.2": ["return [*old, *update][::-1][:3][::-1]"],
    "3.3": [
        """
        import re
        found = re.fullmatch(r"\\s*(publish|reject)\\.?\\s*", state["verdict"], re.I)
        return found[1].lower() if found else "human" """
    ],
    "4.1": [
        """
        calls = reversed(state["messages"][-1].tool_calls)
        return {"messages": [by_name[call["name"]].invoke(call) for call in calls]}"""
    ],
    "5.2": [
        """
        warehouse.add_edge(START, "pick").add_edge("pick", "pack").add_edge(START, "charge")
        warehouse.add_edge(["charge", "pick", "pack"], "ship")"""
    ],
    "6.2": [
        """
        if interrupt("Pay?") == "yes":
            charges.append(state["amount"])
            return {"outcome": "paid"}
        return {"outcome": "cancelled"}"""
    ],
    "6.3": [
        """
        answer = None
        while isinstance(answer, bool) or answer not in range(1, state["amount"] + 1):
            answer = interrupt("How much?")
        return {"amount": answer}"""
    ],
    "7.3": [
        """
        folder = (config["configurable"]["customer"], "wishes")
        store.put(folder, product, {"place": len(store.search(folder))})
        wishes = sorted(store.search(folder), key=lambda item: item.value["place"])
        return {"messages": [("ai", ", ".join(item.key for item in wishes))]}"""
    ],
    "8.1": ['trip.goto(1)\ntrip.sweep({"twelve": {"quantity": 12}})'],
    "9.2": ['return {"messages": [("ai", worker.invoke(state)["messages"][-1].content)]}'],
    "11.3": [
        """
        def pick_desk(state):
            if state["intent"] == "refund" and state["amount"] > 500:
                return {None: "approval", True: "refund", False: "decline"}[state.get("approved")]
            return state["intent"]"""
    ],
    "13.1": [
        """
        failed = trace.query("status == 'failed'")
        return failed.index.difference(failed["parent"].dropna()).tolist()[::-1]"""
    ],
    "14.1": [
        """
        sharp = [example("a", "500", 500), example("b", "501", 501, ["yes"])]
        sharp += [example("c", "1,200", 0, ["no"])]
        sharp += [example("d", "120 for order A17", 120)]"""
    ],
}
