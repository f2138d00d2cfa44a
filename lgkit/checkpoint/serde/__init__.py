"""What a saver's `serde=` argument takes. See `lgkit.checkpoint.serde.jsonplus`."""
