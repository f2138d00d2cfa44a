"""Help with a mistyped name."""

from collections.abc import Iterable

_MOST_LISTED = 20


def nearest(name: object, choices: Iterable[object]) -> str | None:
    from difflib import get_close_matches

    by_folded = {str(choice).casefold(): str(choice) for choice in choices}
    matches = get_close_matches(str(name).strip().casefold(), by_folded, n=1, cutoff=0.5)
    return by_folded[matches[0]] if matches else None


def listed(names: Iterable[object]) -> str:
    shown = [repr(name) for name in names]
    hidden = len(shown) - _MOST_LISTED
    return ", ".join(shown[:_MOST_LISTED]) + (f" and {hidden} more" if hidden > 0 else "")


def suggest(name: object, choices: Iterable[object]) -> str:
    """Return the sentences that end an error about `name`: the nearest choice, and all of them."""
    choices = list(choices)
    if not choices:
        return "There is nothing to choose from yet."
    match = nearest(name, choices)
    if (word := str(name).strip("_ ").upper()) in (
        "END",
        "START",
    ) and f"__{word.lower()}__" in choices:
        return f"Use the constant {word} from lgkit.graph, without quotes."
    return (f"Did you mean {match!r}? " if match else "") + f"The choices are {listed(choices)}."
