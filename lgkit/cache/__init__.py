"""Caches for the results of nodes that have a `CachePolicy`.

Pass one to `compile(cache=...)`. `InMemoryCache` lasts as long as the process, and `SqliteCache`
keeps a file. For another kind, subclass `BaseCache`.
"""
