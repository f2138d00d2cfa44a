"""Long-term memory that all threads share.

A saver keeps the history of one conversation. A *store* keeps what should outlast it, such as a
user's preferences. `lgkit.store.base` describes the methods that every store has, and each of the
other public modules keeps the items in one kind of place.
"""
