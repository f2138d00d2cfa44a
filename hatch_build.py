"""Give the project its dependencies, less `pygraphviz` on a machine that has no wheel for it.

There it would need a compiler and Graphviz's headers, so the whole install would fail. A marker in
`pyproject.toml` cannot say this: markers do not tell musl or an old glibc from any other Linux.
"""

from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging import tags
from packaging.requirements import Requirement

_PYGRAPHVIZ_WHEELS = tags.parse_tag(
    "cp310-abi3-manylinux_2_28_x86_64.manylinux_2_28_aarch64"
    ".macosx_11_0_x86_64.macosx_11_0_arm64.win_amd64"
)


class Dependencies(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        has_wheel = not _PYGRAPHVIZ_WHEELS.isdisjoint(tags.sys_tags())
        metadata["dependencies"] = [
            line
            for line in self.config["dependencies"]
            if has_wheel or Requirement(line).name != "pygraphviz"
        ]
