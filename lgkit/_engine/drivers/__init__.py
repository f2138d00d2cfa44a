"""The two ways to run a flow: on threads, or on an event loop. `requests.py` explains flows."""
