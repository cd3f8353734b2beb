"""What the rest of the tool may ask of a vendor."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from prodwheels.gpus.target import Backend, Target

if TYPE_CHECKING:
    from pathlib import Path

    from prodwheels.toolchain import Toolchain

CodeFormat = Literal["offload-bundle", "fatbin"]

_QUERY_TIMEOUT_SECONDS = 30


class DriverNeed(NamedTuple):
    """The oldest driver that can run something. Of two, the greater covers both."""

    version: int  # The first number of the driver's version, as in 580.
    toolkit: str  # The toolkit that came with it, as in "CUDA 13.0".


class TargetSettings(NamedTuple):
    """What tells the common build systems which targets to build."""

    env: Mapping[str, str]
    cmake: Mapping[str, str]
    unset: tuple[str, ...] = ()  # Switches that are off: a script may take even "0" for true.


class Vendor(ABC):
    """One GPU vendor. The defaults are those of a vendor with no GPU."""

    name: Backend
    publisher = ""  # Its name in messages.
    rank = 50
    has_gpus = True
    # A regular expression for one dotted part of the local version of its wheels.
    label_pattern: str
    # Prefixes of the SONAMEs that tie a binary to this vendor.
    runtime_libraries: tuple[str, ...] = ()
    # Prefixes of its compilers and profilers, whose embedded GPU code is for their own use.
    tool_libraries: tuple[str, ...] = ()
    # The libraries that come with its driver, and that no wheel may ship.
    driver_libraries: tuple[str, ...] = ()
    # Prefixes of the environment variables that steer its runtime.
    variable_prefixes: tuple[str, ...] = ()
    # The module that loads its runtime's wheels, and the file in a package that calls that module.
    runtime_module = ""
    init_file = ""
    # A regular expression for the distributions that hold its runtime.
    runtime_wheel_pattern = ""
    # A regular expression for the distributions whose version is that of its runtime's release.
    release_wheel_pattern = ""
    # Prefixes of all the distributions that the vendor publishes.
    wheel_prefixes: tuple[str, ...] = ()
    # The ELF section that holds its GPU code, and the container that the code is in.
    code_section = ""
    code_format: CodeFormat | None = None
    elf_machine = ""  # `Elf.machine` of its code objects.
    # A regular expression for a GPU's name inside the name of a file or a folder.
    gpu_name_pattern = ""
    # A regular expression for the start of the file names of its own libraries.
    library_pattern = ""
    # True if its libraries often leave some GPUs out on purpose, and test for them as they run.
    picks_kernels_at_run_time = False
    # True if `sdk` makes its runtime's wheels. Otherwise `runtime_requirements` are downloaded.
    runtime_is_repacked = False
    # True if a recipe's prepare steps convert CUDA source for it, in place.
    converts_source = False
    # The variables by which builds find its toolchain, each with a path below the prefix.
    # Empty if `toolchain.wrapper` does not know its compiler, and so cannot enforce targets.
    prefix_variables: Mapping[str, str] = {}
    # CMake cache values that keep a project from finding its toolchain, for other vendors' builds.
    hiding_cmake: Mapping[str, str] = {}

    @abstractmethod
    def parse(self, word: str) -> list[Target] | None:
        """The targets that a word of a target list names, or None if it is not this vendor's."""

    @abstractmethod
    def target_names(self) -> Iterable[str]:
        """Every name that a recipe's glob may match."""

    @abstractmethod
    def label(self, version: str) -> str:
        """The local version of wheels that were built with this version of its toolchain."""

    def suggestions(self) -> tuple[Sequence[str], Sequence[str]]:
        """Single targets and families, to offer in place of a mistyped one."""
        return list(self.target_names()), ()

    def reconcile(self, targets: Sequence[Target]) -> Sequence[Target]:
        """Its targets of one list, less redundant ones. Raises InputError if they conflict."""
        return targets

    def owns_code(self, code: str) -> bool:
        """Whether a code object with this name is for its GPUs."""
        return False

    def target_of(self, code: str) -> Target | None:
        """The one GPU that a code object is named after, if there is one."""
        return None

    def is_machine_code(self, code: str) -> bool:
        """False for code that the driver must compile before it can run, such as PTX."""
        return True

    def is_special(self, code: str) -> bool:
        """Whether code is for one GPU or family on purpose."""
        return False

    def is_own_library(self, file_name: str) -> bool:
        """Whether the vendor ships this library with separate kernels for each generation."""
        return False

    def publishes(self, file_name: str) -> bool:
        """Whether a library is the vendor's, wherever it is bundled."""
        return bool(self.library_pattern and re.match(self.library_pattern, file_name))

    def kernel_data_mark(self, file_name: str) -> str:
        """A string that this library holds if it was built to need a folder of kernel files."""
        return ""

    def code_named(self, gpu_name: str) -> str:
        """The code that a match of `gpu_name_pattern` stands for."""
        return gpu_name

    def is_below(self, target: Target, codes: Iterable[str]) -> bool:
        """Whether a GPU is older than all of this code, which may need what it does not have."""
        return False

    def is_runtime_wheel(self, distribution: str) -> bool:
        return bool(re.fullmatch(self.runtime_wheel_pattern, distribution))

    def find_toolchain(
        self, prefix: Path | None, python: Path, env: Mapping[str, str], work_dir: Path
    ) -> Toolchain | None:
        """Its compiler and SDK, or None if it needs none. Raises InputError if none is found."""
        return None

    def target_settings(self, targets: Sequence[Target]) -> TargetSettings:
        return TargetSettings({}, {})

    def runtime_requirements(self, toolchain: Toolchain, sonames: Iterable[str]) -> list[str]:
        """pip requirements for those of `sonames` that the vendor publishes as wheels."""
        return []

    def devices(self) -> list[str]:
        """The processor of each GPU of this machine, by the driver's word, in its order."""
        return []

    def driver_version(self) -> str:
        """The version of this machine's driver, as in 535.104.05; empty if it cannot be told."""
        return ""

    def driver_for_ptx(self, version: tuple[int, int]) -> DriverNeed | None:
        """The oldest driver that compiles PTX of this ISA version."""
        return None

    def driver_for_runtime(self, soname: str) -> DriverNeed | None:
        """The oldest driver under which this library starts, if it is the vendor's runtime."""
        return None

    def targets_to_advise_on(self) -> list[Target]:
        """The targets whose code its runtime would load here, which variables may override."""
        return [
            target for name in dict.fromkeys(self.devices()) for target in self.parse(name) or ()
        ]

    def device_env(self, index: int) -> dict[str, str]:
        """The variables that make one of `devices` a process's first GPU."""
        return {}


def query(command: Sequence[str]) -> str:
    """A program's output, or "" if it fails. A sick driver hangs whoever asks, so a child does."""
    import os

    from prodwheels import process

    result = process.run(command, env=os.environ, timeout=_QUERY_TIMEOUT_SECONDS, check=False)
    return "" if result.returncode else result.stdout
