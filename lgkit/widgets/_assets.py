"""The front end's files, joined: a widget and an exported page each take one script."""

import re
from functools import cache
from pathlib import Path

_FOLDER = Path(__file__).with_name("front")
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(.+)";\n', re.MULTILINE)


@cache
def script(entry: str) -> str:
    """Return `entry` after the modules that it needs. They share one scope."""
    sources: dict[str, str] = {}

    def add(name: str) -> None:
        if name not in sources:
            source = (_FOLDER / name).read_text(encoding="utf-8")
            for needed in _IMPORT.findall(source):
                add(needed)
            sources[name] = _IMPORT.sub("", source).replace("\nexport function", "\nfunction")

    add(entry)
    return "\n".join(sources.values())


@cache
def styles() -> str:
    return "\n".join(file.read_text(encoding="utf-8") for file in sorted(_FOLDER.glob("*.css")))
