"""The helpers that the bundled course's notebooks import.

`check`, `hint` and `solution` serve the exercises. `expect` shows an error that a lesson provokes
on purpose, and `serve` runs a web app for the length of a block. The command `lgkit workshop`
copies the notebooks to a folder and opens them.
"""

from lgkit.workshop._expect import expect
from lgkit.workshop._help import check, hint, solution
from lgkit.workshop._report import Report
from lgkit.workshop._serve import serve

__all__ = ["Report", "check", "expect", "hint", "serve", "solution"]
