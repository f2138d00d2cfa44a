"""Put an SVG into HTML, at a size at which it can be read."""

import re
from base64 import b64encode
from html import escape

_SMALLEST_SCALE = 0.85
"""A node's name is then 11 pixels high, and all other text 10."""


def image(svg: str, words: str, scale: float, style: str = "") -> str:
    """Return an image that shrinks from `scale` to fit the page, and scrolls once it is small.

    Jupyter hides SVG in a notebook that the user has not trusted, but still shows an `<img>`.

    Args:
        svg: The picture.
        words: What stands for it where it cannot be seen.
        scale: Its size where there is room, in pixels for each of its own units.
        style: More CSS for the box that scrolls.
    """
    width = float(re.findall(r'viewBox="\S+ \S+ (\S+)', svg)[0])
    words = re.sub("--+>", "→", words)  # marimo drops an attribute that could end a comment.
    source = "data:image/svg+xml;base64," + b64encode(svg.encode()).decode()
    return (
        f'<div style="max-width:100%;overflow:auto;{style}">'
        f'<img src="{source}" alt="{escape(words)}" style="display:block;margin:0;max-width:100%;'
        f'width:{width * scale:.0f}px;min-width:{width * _SMALLEST_SCALE:.0f}px"></div>'
    )
