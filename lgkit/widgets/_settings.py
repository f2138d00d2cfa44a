"""The Settings tab: the context and `configurable`. The view has masked their secrets already."""

from typing import Any

from lgkit._text import preview
from lgkit.debugger._view import Setting, View
from lgkit.widgets import _fields
from lgkit.widgets._json import Json, record
from lgkit.widgets._words import block, line

_MOST_FIELDS = 100
_LONGEST_SHOWN = 1_000


def settings(view: View) -> Json:
    """Return the tab's first rows, and how many more there are."""
    found = view.settings()
    rows = [_row(setting) for setting in found[:_MOST_FIELDS]]
    return {"rows": rows, "more": len(found) - len(rows)}


def _row(setting: Setting) -> Json:
    value = setting.value
    if setting.editable:
        field = _fields.field(setting.name, value)
    else:
        text = (
            block(value, _LONGEST_SHOWN) if type(value) is str else preview(value, _LONGEST_SHOWN)
        )
        field = record(name=line(setting.name), kind="fixed", text=text)
    return field | record(section=setting.section, changed=setting.changed or None)


def changed_settings(view: View, action: Json) -> dict[str, Any]:
    """Read the `[section, name, text]` of each edited field, as keywords for `fork`."""
    known = {(each.section, line(each.name)): each for each in view.settings()}
    changes: dict[str, Any] = {}
    for section, name, text in action["edits"]:
        setting = known.get((section, name))
        if setting is None or not setting.editable:
            raise ValueError(f"{line(name)} cannot be edited here. Give it to fork() in Python.")
        value = _fields.typed(name, text, setting.value)
        if repr(value) != repr(setting.value):
            changes.setdefault(section, {})[setting.name] = value
    if not changes:
        raise ValueError("Change a field first.")
    return changes
