"""Check a cache's `serde` argument by the savers' rule: only a serializer that changes nothing."""

from lgkit.checkpoint.base import _is_default_serializer


def check_serde(cache: object, serde: object) -> None:
    if serde is not None and not _is_default_serializer(serde):
        raise TypeError(
            f"{type(cache).__name__} cannot use this {type(serde).__name__} as its serde: lgkit "
            "stores values in its own encoding, and would neither call it nor encrypt anything. "
            "Leave serde out, or pass a plain JsonPlusSerializer()."
        )
