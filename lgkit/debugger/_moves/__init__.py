"""What each move does. The caller holds the move lock.

Read `step` first, which chooses between replaying and running, and then `live_step`, which runs.
`resume` answers questions, `subgraphs` goes in and out, and `fork` adds edits and inputs.
`inside` and `at_call` start a branch in the middle of a step.
"""
