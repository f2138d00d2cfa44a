"""The debugger's boundary below: all that it knows of a runtime, lgkit's or LangGraph's.

The rest of the debugger sees a `base.Backend`, which runs and edits a thread, and a
`stored.ThreadReader`, which reads it. It asks what a backend can do, and never which one it has.
Only this folder and `_notes.py` touch a saver, or a graph's private attributes.

`opening` chooses the backend. `native` runs lgkit's graphs, and `langgraph` runs LangGraph's.
`native_reader` reads the history of both.
"""
