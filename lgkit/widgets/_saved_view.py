"""The saved view: the panel as plain HTML, for a notebook that is read without its kernel.

A notebook that is not trusted keeps images and inline styles, and loses scripts, SVG and style
sheets. So this uses only the first two. It is short, and says whatever it leaves out.
"""

from html import escape

from lgkit._text import NO_MATH
from lgkit.draw._image import image
from lgkit.widgets._json import Json
from lgkit.widgets._picture import Picture
from lgkit.widgets._words import counted, line

_MOST_NODES = 60
_MOST_ROWS = 12
_MOST_STEPS = 10
_LONGEST_CALL = 500
_RULE = "1px solid rgba(127,139,163,0.4)"
_SIGNS = {"added": "+", "removed": "−", "changed": "~"}
_TINTS = {"before": "rgba(255,77,66,0.17)", "after": "rgba(34,180,85,0.19)"}
_AMBER = "rgba(255,176,31,0.15)"
_QUIET = "color:#808895;font-size:12px"
_FIXED_WIDTH = "font-family:Menlo,Consolas,monospace;font-size:12px;white-space:pre;overflow:auto"
HIDE_DEAD_WIDGET = (
    "<style>.jp-OutputArea-child:has(+ .jp-OutputArea-child .lgk-still)"
    ":not(:has(.lgk)){display:none}</style>"
)
"""JupyterLab puts an error in the place of a widget whose kernel has gone."""


def saved_view(view: Json, picture: Picture, css_class: str) -> str:
    """Return the HTML for a description. The live panel finds it by `css_class`, and hides it."""
    status = view["status"]
    details = [*status["details"], f"branch {view['cursor']['branch']}"]
    details += [f"inside {' › '.join(view['crumbs'])}"] if view["crumbs"] else []
    heading = f"<b>{escape(status['headline'])}</b> · {escape(' · '.join(details))}"
    return (
        f'<div class="{css_class} lgk-still {NO_MATH}" '
        f'style="border:{_RULE};border-radius:8px;font-size:13px;line-height:1.5">'
        f"{HIDE_DEAD_WIDGET}"
        f'<div style="padding:8px 14px;border-bottom:{_RULE};'
        f'background-color:rgba(127,139,163,0.09)">{heading}</div>'
        f'<div style="padding:10px 14px">{_failures(view)}{_image(view, picture)}'
        '<div style="display:inline-block;vertical-align:top;max-width:100%;width:480px">'
        f"{_questions(view)}{_table(view['diff'])}</div></div>"
        f'<div style="padding:8px 14px;border-top:{_RULE}">{_lanes(view)}'
        f"{_footer(view)}</div></div>"
    )


def _remark(text: str) -> str:
    return f'<div style="{_QUIET}">{escape(text)}</div>'


def _left_out(count: int, noun: str, plural: str = "") -> str:
    words = f"1 more {noun} is" if count == 1 else f"{count:,} more {plural or noun + 's'} are"
    return _remark(f"{words} left out.") if count > 0 else ""


def _footer(view: Json) -> str:
    findings = len(view["findings"]["rows"]) + view["findings"]["hidden"]
    tabs = ["the state", "settings", "messages", "calls", "prints"]
    tabs += [counted(findings, "finding")] if findings else []
    return _remark(
        f"Saved view. It leaves out {', '.join(tabs[:-1])} and {tabs[-1]}. "
        "Run the cell for the live panel."
    )


def _box(text: str, tint: str, style: str = "white-space:pre-wrap;overflow-wrap:anywhere") -> str:
    return (
        f'<div style="margin:0 0 8px;padding:8px 12px;background-color:{tint};{style}">'
        f"{escape(text)}</div>"
    )


def _failures(view: Json) -> str:
    shown = [f"✗ {each['node']}\n{each['traceback']}" for each in view["failures"]]
    return "".join(_box(text, _TINTS["before"], _FIXED_WIDTH) for text in shown)


def _questions(view: Json) -> str:
    """Return what waits for an answer or an approval."""
    texts = [f"? {question['text']}" for question in view["questions"].values()]
    for call in view.get("approvals", {}).get("calls", ()):
        given = [f"{each['name']}={each['text']}" for each in call["fields"] if "hint" not in each]
        given += ["…"] if call["more"] else []
        texts.append(line(f"? {call['tool']}({', '.join(given)})", _LONGEST_CALL))
    boxes = "".join(_box(text, _AMBER) for text in texts[:_MOST_ROWS])
    unlisted = [_remark(each["more"]) for each in view["questions"].values() if "more" in each]
    return "".join([boxes, _left_out(len(texts) - _MOST_ROWS, "question"), *unlisted])


def _image(view: Json, picture: Picture) -> str:
    if "svg" not in picture.part:
        return _remark(picture.part["problem"])
    if len(picture.names) > _MOST_NODES:
        return _remark(f"The picture is left out: it has more than {_MOST_NODES} nodes.")
    style = "display:inline-block;vertical-align:top;margin:0 16px 8px 0"
    return image(picture.painted(view["marks"]), "The graph", 0.9, style)


def _table(diff: Json) -> str:
    if not diff["rows"]:
        return "This step changed nothing."

    def row(tag: str, cells: list[str]) -> str:
        style = f"text-align:left;vertical-align:top;padding:4px 8px;border-bottom:{_RULE}"
        inner = "".join(f'<{tag} style="{style}">{cell}</{tag}>' for cell in cells)
        return f'<tr style="background-color:transparent">{inner}</tr>'

    rows = [row("th", ["path", "change", "before", "after", "node"])]
    for change in diff["rows"][:_MOST_ROWS]:
        values = [
            f'<span style="background-color:{tint};overflow-wrap:anywhere">'
            f"{escape(change.get(side, ''))}</span>"
            for side, tint in _TINTS.items()
        ]
        kind = f"{_SIGNS[change['change']]}&nbsp;{change['change']}"
        rows.append(row("td", [escape(change["path"]), kind, *values, escape(change["node"])]))
    more = len(diff["rows"]) + diff["more"] - _MOST_ROWS
    table = f'<table style="width:100%;margin:0;table-layout:auto">{"".join(rows)}</table>'
    return table + _left_out(more, "change")


def _lanes(view: Json) -> str:
    """Return a line for each branch, with its last few steps."""
    tree, cursor = view["trees"][len(view["crumbs"])], view["cursor"]
    shown = [b for b in view["branches"][:_MOST_ROWS] if b["name"] != cursor["branch"]]
    lanes = []
    for branch in view["branches"]:
        if branch not in shown and branch["name"] != cursor["branch"]:
            continue
        steps: list[str] = []
        number = branch["tip"]
        while number is not None and len(steps) < _MOST_STEPS:
            row = tree[number]
            own = row["lane"] == branch["name"]
            step = f"#{number} {escape(row['label'])}" if own else f"from #{number}"
            if number == cursor["at"]:
                steps.append(f"<b>[{step}]</b>")
            elif not (own and row.get("idle")):
                steps.append(step)
            number = row.get("parent") if own else None
        steps += [] if number is None else ["(earlier steps left out)"]
        lanes.append(f"<div><b>{escape(branch['label'])}</b>: {' → '.join(reversed(steps))}</div>")
    return "".join(lanes) + _left_out(len(view["branches"]) - len(lanes), "branch", "branches")
