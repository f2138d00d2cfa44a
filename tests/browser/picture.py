"""Take the pictures in docs/images: `python -m tests.browser.picture`."""

import contextlib
import re
import tempfile
from pathlib import Path

from tests.browser.hands import SETUP, Hands, expect
from tests.browser.jupyter import Notebook, Server, chromium

ROOT = Path(__file__).parents[2]


SUPPORT = """
dbg = lgkit.debug(support(), TICKET)
dbg.run(); dbg.resume(True); dbg.run()
dbg.break_on("human")
dbg.edit("amount", 99, at=1, name="small-refund"); dbg.step()
dbg
"""


@contextlib.contextmanager
def picture(browser, server, file, *cells):
    """Run the cells, and take the panel's picture once the block has worked on it."""
    name = server.write(*cells)
    with contextlib.closing(Notebook(browser, server, name, height=824, scale=2)) as lab:
        lab.run_all()
        hands = Hands(lab.panel())
        yield hands
        hands.status.click()
        hands.panel.screenshot(path=ROOT / "docs/images" / file)


def main():
    example = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)[1]
    agent = f"exec({example!r})", 'dbg.goto("main")\ndbg'
    with tempfile.TemporaryDirectory() as home, chromium() as browser, Server(home) as server:
        with picture(browser, server, "panel.png", f"exec({SETUP!r})", SUPPORT) as hands:
            hands.sees("Paused at #5")
        with picture(browser, server, "trace.png", *agent) as hands:
            hands.tab("Calls").get_by_role("treeitem").filter(has_text='q="cofee"').click()
            hands.field("System").fill("Research a drink. Mind your spelling.")
            hands.button("Ask again").click()
            expect(hands.sheet.locator(".lgk-try")).to_contain_text('q="coffee"')


if __name__ == "__main__":
    main()
