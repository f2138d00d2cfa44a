"""What the savers of files and servers share: each thread is stored as an append-only log.

Every database holds the same bytes, which docs/storage-format.md specifies. A stored row is never
changed, and a commit is stored whole or not at all. The words, beyond those of `_records`:

- A *record* is one entry (a commit or a note) packed as bytes.
- A *row* is a record with a checksum. A thread's *log* is its rows, numbered from 1.
- A thread's *head* says where its log ends. A writer appends only if the head is the one that it
  last read. (`Thread.heads` is something else: the newest checkpoints.)
- A *chapter* is a stretch of rows that can be read without the rows before it.
- The *window* is the chapters that are in memory, usually the last one or two.
- A *large value* is kept in rows of its own, and is read only when it is needed.

Read in this order:

1. `database`: the seven methods that a database must have.
2. `saver`: the saver on top of them, with its `cache` of threads.
3. `checksums`: the head and the rows.
4. `thread`: how an entry is appended, and how other writers' entries are read.
5. `chapter`, `pack` and `unpack`: what is in a record.
6. `window` and `large`: how a long thread is used without reading all of it.
7. `sql` with its dialects `sqlite`, `postgres` and `mysql`; and `redis`. SQLite also has
   `sqlite_errors` and `sqlite_forks`.
8. `files` and `salvage`: copying a thread to a new file.
"""
