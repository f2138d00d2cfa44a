"""The bundled course: exercises that check themselves, and errors provoked on purpose."""

from lgkit.workshop._expect import expect
from lgkit.workshop._help import check, hint, solution
from lgkit.workshop._report import Report
from lgkit.workshop._serve import serve

__all__ = ["Report", "check", "expect", "hint", "serve", "solution"]
