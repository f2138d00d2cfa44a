"""The mutants that a check may pass: for each exercise, why, and the changes that this covers."""

_WORDING = "The exercise leaves the wording to the learner."

HARMLESS = {
    "2.3": {
        "The node always writes total, so its default is never seen.": [
            "total: int = 0 → total: int = -1",
            "total: int = 0 → total: int = 1",
        ]
    },
    "3.2": {
        "The count rises by one, so it cannot pass 3 without being 3.": [
            "state['rings'] >= 3 → state['rings'] == 3"
        ]
    },
    "4.3": {
        "An empty piece shows the customer nothing.": [
            "token.content and about['langgraph_node'] == 'agent'"
            " → about['langgraph_node'] == 'agent'"
        ]
    },
    "6.1": {_WORDING: ["f\"Place an order for {state['amount']}?\" → 'other'"]},
    "6.2": {
        _WORDING: ["interrupt('Pay now?') → interrupt('other')"],
        "The exercise allows either form of yes alone.": [
            "(True, 'yes') → ('yes',)",
            "(True, 'yes') → (True,)",
        ],
    },
    "6.3": {_WORDING: ["f\"How much, from 1 to {state['amount']}?\" → 'other'"]},
    "7.3": {
        "Any namespace will do that has the customer in it.": [
            "('customers', config['configurable']['customer'])"
            " → (config['configurable']['customer'],)",
            "('customers', config['configurable']['customer'])"
            " → ('other', config['configurable']['customer'])",
        ]
    },
    "8.2": {
        "One more branch changes neither the others nor the answer.": [
            "range(15, 26) → range(14, 26)",
            "range(15, 26) → range(15, 27)",
        ],
        "There is one table, and no total in it is 200.": [
            "total <= 200 → total < 200",
            "total <= 200 → total <= 199",
        ],
    },
    "10.1": {
        _WORDING: [
            "f'How much of {paid} shall we refund?' → 'other'",
            "f'Please give a sum from 0 to {paid}.' → 'other'",
            "{'paid': 0, 'answer': 'We are sorry, but your refund was declined.'}"
            " → {'paid': 0, 'answer': 'other'}",
        ],
        'A refusal then reads "We have refunded 0", which is curt but true.': [
            "if paid == 0: → pass",
            "paid == 0 → paid == -1",
            "return {'paid': 0, 'answer': 'We are sorry, but your refund was declined.'} → pass",
        ],
        "classify has set paid to 0 already.": [
            "{'paid': 0, 'answer': 'We are sorry, but your refund was declined.'}"
            " → {'answer': 'We are sorry, but your refund was declined.'}",
            "{'paid': 0, 'answer': 'We are sorry, but your refund was declined.'}"
            " → {'other': 0, 'answer': 'We are sorry, but your refund was declined.'}",
        ],
    },
    "10.3": {"A thread waits on one question.": ["questions[0] → questions[-1]"]},
    "12.3": {
        _WORDING: [
            "HTTPException(409, 'This order is not waiting for a decision.')"
            " → HTTPException(409, 'other')"
        ]
    },
    "13.2": {
        "The table has one row.": [
            "model_call.retry(system=prompt)['output'].iloc[0]"
            " → model_call.retry(system=prompt)['output'].iloc[-1]"
        ],
        "A function returns None by itself.": ["return None → pass"],
    },
    "13.3": {
        "The table has one row.": [
            "case.trace().query(\"name == 'track'\").index[0]"
            " → case.trace().query(\"name == 'track'\").index[-1]"
        ]
    },
    "14.1": {
        _WORDING: [
            f"example('{name}', {rest}) → example('other', {rest})"
            for name, rest in {
                "at the limit": "'500', paid=500",
                "typed no": "'501', paid=0, answers=['no']",
                "typed yes": "'899', paid=899, answers=['yes']",
            }.items()
        ]
    },
    "14.2": {"One more repeat meets the slip as well.": ["repeats=10 → repeats=11"]},
    "14.3": {"The table has one row.": ["kept.trace().index[0] → kept.trace().index[-1]"]},
}
