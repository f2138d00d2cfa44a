"""What the durable savers share: each thread is an append-only log. See docs/storage-format.md."""
