"""What a user does to a panel, and sees in it."""

from pathlib import Path

SAMPLES = (Path(__file__).parents[1] / "widgets" / "samples.py").read_text(encoding="utf-8")
SETUP = f"{SAMPLES}\nimport lgkit"


def expect(locator):
    from playwright import sync_api  # Without it, the `browser` fixture has skipped the test.

    return sync_api.expect(locator)


class Hands:
    def __init__(self, panel):
        self.panel = panel
        self.status = panel.locator(".lgk-status")
        self.sheet = panel.get_by_role("tabpanel")

    def button(self, name):
        return self.panel.get_by_role("button", name=name, exact=True)

    def field(self, name):
        return self.panel.get_by_label(name, exact=True)

    def node(self, name):
        return self.panel.locator(f'.node[data-name="{name}"]')

    def checkpoint(self, number):
        return self.panel.locator(f'[data-number="{number}"]')

    def tab(self, name):
        self.panel.get_by_role("tab", name=name).click()
        return self.sheet

    def sees(self, status):
        expect(self.status).to_contain_text(status)
        expect(self.panel).to_have_attribute("aria-busy", "false")

    def press(self, name, status):
        self.button(name).click()
        self.sees(status)

    def row(self, path):
        """The cells of a table's row."""
        cell = self.panel.page.get_by_role("cell", name=path, exact=True)
        return self.sheet.get_by_role("row").filter(has=cell).get_by_role("cell")
