"""The exported page: a run as one HTML file that needs no Python and no network.

It has the panel's own script and styles, and a recording of all that the kernel would have sent.
"""

import json
from base64 import b64encode
from hashlib import sha256

from lgkit.debugger import Debugger
from lgkit.widgets._assets import script, styles
from lgkit.widgets._recording import recording
from lgkit.widgets._veil import Veil

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>lgkit run</title>
<style>
:root {{ color-scheme: light dark; --lgk-height: clamp(390px, 100vh - 390px, 800px); }}
main {{ max-width: 1280px; margin: 24px auto; padding: 0 8px; }}
{styles}
</style>
<main><noscript>This page needs JavaScript to show the run.</noscript></main>
<script id="run" type="application/json">{run}</script>
<script type="module">{script}</script>
</html>
"""


def page(debugger: Debugger) -> str:
    code = script("page.js")
    digest = b64encode(sha256(code.encode()).digest()).decode()
    recorded = Veil(debugger._remote.secrets).hide(recording(debugger._remote))
    run = json.dumps(recorded, ensure_ascii=False, separators=(",", ":"))
    return _PAGE.format(
        policy=f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'",
        styles=styles(),
        run=run.replace("<", "\\u003c"),
        script=code,
    )
