"""Make a mismatching case smaller, one part at a time. Quicker and rougher than Hypothesis."""

from dataclasses import MISSING, fields, is_dataclass, replace


def _simpler(value):
    if isinstance(value, tuple):
        for i in reversed(range(len(value))):
            yield value[:i] + value[i + 1 :]
        for i, item in enumerate(value):
            yield from ((*value[:i], less, *value[i + 1 :]) for less in _simpler(item))
    elif is_dataclass(value):
        for field in fields(value):
            item = getattr(value, field.name)
            if field.default is not MISSING and item != field.default:
                yield replace(value, **{field.name: field.default})
            if field.name == "child" and item:
                yield from (replace(value, child=inner) for inner in item.children)
            if field.name != "joins":
                yield from (replace(value, **{field.name: less}) for less in _simpler(item))


def simplify(mismatch, check):
    """`check(case)` returns a mismatch or None."""
    while (simpler := _one_pass(mismatch, check)) is not mismatch:
        mismatch = simpler
    return mismatch


def _one_pass(mismatch, check):
    position = 0
    while position < len(candidates := list(_simpler(mismatch.case))):
        case = candidates[position]
        try:
            found = case.script and case.script[0].kind == "turn" and check(case)
        except ValueError:  # An edge leads to a node that was taken out, or an entrypoint has none.
            found = None
        if found and found.kind == mismatch.kind:
            mismatch = found
        else:
            position += 1
    return mismatch
