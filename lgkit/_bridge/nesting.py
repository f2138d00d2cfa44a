"""All that the engine asks of the bridge when graphs of the two runtimes are nested.

| Module | Job |
|---|---|
| `lgkit_parent` | An lgkit task, as the LangGraph code that it calls sees it |
| `calls` | Where in the thread each LangGraph graph that it calls goes on |
| `langgraph_parent` | A LangGraph task, as the lgkit code that it calls sees it |
| `guest` | An lgkit subgraph's history, in a saver of LangGraph's |
| `subgraphs` | Reading and editing a LangGraph subgraph through its lgkit parent |
"""

from lgkit._bridge import calls, guest, langgraph_parent, lgkit_parent, subgraphs


class Nesting:
    entries_for = staticmethod(lgkit_parent.entries_for)
    graph_path = staticmethod(lgkit_parent.graph_path)
    tool_output_variable = staticmethod(lgkit_parent.tool_output_variable)
    hearing_pushes = staticmethod(lgkit_parent.hearing_pushes)
    copy_for_reentry = staticmethod(calls.copy_for_reentry)
    fresh_copy = staticmethod(calls.fresh_copy)
    NodeOfLangGraph = langgraph_parent.NodeOfLangGraph
    StandIn = langgraph_parent.StandIn
    without_streams = staticmethod(langgraph_parent.without_streams)
    own_saver = staticmethod(guest.own_saver)
    Subgraph = subgraphs.Subgraph
