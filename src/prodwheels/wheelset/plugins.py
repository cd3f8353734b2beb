"""Plug-ins that come one for each GPU, and are opened by the GPU's name."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from prodwheels.targets import Backend, Target
from prodwheels.vendors import vendor
from prodwheels.wheelset.contents import Binary, GpuCode


class Plugin(NamedTuple):
    named_for: str  # As code is named: gfx1100, sm_90.
    code: GpuCode


@dataclass(frozen=True, eq=False)
class PluginFamily:
    pattern: str  # Their path, with `*` for the GPU's name.
    members: Mapping[Binary, Plugin]

    def opened_on(self, target: Target) -> list[Binary]:
        """The members that are named for a GPU, or else the first that has code for it."""
        members = self.members.items()
        named = [binary for binary, plugin in members if target.serves(plugin.named_for)]
        able = [binary for binary, plugin in members if any(map(target.serves, plugin.code.counts))]
        return [binary for binary in named if binary in able] or named or able[:1]


def plugin_name(path: str, backend: Backend) -> tuple[str, str] | None:
    """A plug-in's family pattern and the code that it is named for; None for any other library."""
    owner = vendor(backend)
    # A wheel's top folder may be named after a family of GPUs, whatever it holds.
    top = path.find("/") + 1
    names = re.findall(owner.gpu_name_pattern, path[top:]) if owner.gpu_name_pattern else []
    if not names:
        return None
    return path[:top] + re.sub(owner.gpu_name_pattern, "*", path[top:]), owner.code_named(names[-1])
