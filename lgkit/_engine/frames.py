"""Keep the runtime's own frames out of the tracebacks that users read."""

_OURS = ("lgkit._engine.", "lgkit.graph._")


def hide_engine(error: BaseException) -> None:
    """Drop the leading frames that belong to the engine, but never the one that raised."""
    frames = error.__traceback__
    while frames and frames.tb_next:
        if not frames.tb_frame.f_globals.get("__name__", "").startswith(_OURS):
            break
        frames = frames.tb_next
    error.__traceback__ = frames
