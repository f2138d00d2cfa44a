"""Take the README's picture, of its own agent: `python -m tests.browser.picture`."""

import contextlib
import re
import tempfile
from pathlib import Path

from tests.browser.hands import Hands, expect
from tests.browser.jupyter import Notebook, Server, chromium

ROOT = Path(__file__).parents[2]


def main():
    example = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)[1]
    with tempfile.TemporaryDirectory() as home, chromium() as browser, Server(home) as server:
        name = server.write(f"exec({example!r})", 'dbg.goto("main")\ndbg')
        with contextlib.closing(Notebook(browser, server, name, height=824, scale=2)) as lab:
            lab.run_all()
            hands = Hands(lab.panel())
            hands.tab("Calls").get_by_role("treeitem").filter(has_text='q="cofee"').click()
            hands.field("System").fill("Research a drink. Mind your spelling.")
            hands.button("Ask again").click()
            expect(hands.sheet.locator(".lgk-try")).to_contain_text('q="coffee"')
            hands.status.click()
            hands.panel.screenshot(path=ROOT / "docs/images/trace.png")


if __name__ == "__main__":
    main()
