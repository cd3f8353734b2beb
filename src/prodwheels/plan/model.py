"""What is asked for, and the plan that answers it. All frozen; a plan serialises to JSON."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal

from prodwheels.interpreters import Interpreter
from prodwheels.parts import Part, runtime_parts
from prodwheels.process.redact import redacted_commands, redacted_settings
from prodwheels.recipe import Download, Probe, Profile, Recipe
from prodwheels.source import Checkout
from prodwheels.targets import Backend, Target
from prodwheels.toolchain import Toolchain

Choice = Literal["on", "off", "auto"]


@dataclass(frozen=True)
class CompilerCache:
    tool: Literal["ccache", "sccache"]
    program: Path
    wrap_hipcc: bool = True
    remote: str = ""  # A Redis URL.
    distcc_hosts: str = ""


@dataclass(frozen=True)
class Request:
    recipes: tuple[Recipe, ...]
    checkouts: Mapping[str, Checkout]
    targets: tuple[Target, ...]
    work_dir: Path
    toolchains: Mapping[Backend, Toolchain] = field(default_factory=dict)
    features: Mapping[str, Choice] = field(default_factory=dict)
    profile: Profile = "release"
    python: Path = Path(sys.executable)
    user_env: Mapping[str, str] = field(default_factory=dict)
    cores: int = 1
    memory_gib: float = 1.0
    jobs: int | None = None
    version_suffix: str | None = None
    build_number: int = 1
    commit_in_version: bool = False
    cache: CompilerCache | None = None
    # For each toolchain, which of the paths that recipes ask about are in its prefix.
    prefix_paths: Mapping[Backend, frozenset[str]] = field(default_factory=dict)
    # Exact build requirements from a lock file, by `BACKEND/RECIPE` or `BACKEND/RECIPE/PYTHON`.
    locked_requires: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    # For each recipe with a checkout, which of the paths that it asks about are there.
    source_paths: Mapping[str, frozenset[str]] = field(default_factory=dict)
    runtime_parts: tuple[Part, ...] = field(default_factory=runtime_parts)
    offline: bool = False
    # Wheels that users get elsewhere: absolute paths, or requirements.
    against: tuple[str, ...] = ()
    plat: str | None = None  # The platform tag of the newest system that the wheels may need.
    # A set is built for each. `python` is the first, and in a variant's stages that variant's.
    pythons: tuple[Interpreter, ...] = ()

    def for_python(self, python: Interpreter | None) -> "Request":
        """The request as one of its Pythons sees it."""
        if python is None:
            return self
        suffix = f"/{python.version}"
        own = {key.removesuffix(suffix): texts for key, texts in self.locked_requires.items()}
        return replace(self, python=python.path, locked_requires=own)


@dataclass(frozen=True)
class PlannedDownload:
    download: Download
    supplied_by: str  # A variable or a folder; empty if it will be fetched.

    @property
    def how_to_supply(self) -> str:
        download = self.download
        ways = [f"put it in the checkout as {download.folder}"] if download.folder else []
        ways += [f"set {name}" for name in download.variables]
        notes = [f"{download.pin_files} has its version"] if download.pin_files else []
        notes += [download.note] if download.note else []
        return ", or ".join(ways) + (f" ({'; '.join(notes)})" if notes else "")

    def depends_on(self, path: str) -> bool:
        """Whether a file of the checkout decides which version of it the build gets."""
        download = self.download
        if self.supplied_by in download.variables:
            return False
        is_supply = bool(download.folder) and path.startswith(f"{download.folder}/")
        return is_supply or (not self.supplied_by and fnmatchcase(path, download.pin_files))

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.download.name,
            "url": self.download.url,
            "supplied_by": self.supplied_by or None,
            "how_to_supply": self.how_to_supply,
        }


@dataclass(frozen=True)
class FeaturePlan:
    enabled: bool
    targets: tuple[Target, ...]
    reason: str
    probe: Probe | None = None
    probed: tuple[Target, ...] = ()  # The targets to compile the probe for.
    asked: bool = False  # The user turned it on, and so requires it.

    def to_json(self) -> dict[str, Any]:
        return {"enabled": self.enabled, "targets": _names(self.targets), "reason": self.reason}


@dataclass(frozen=True)
class StepFolder:
    """Where one recipe's build for one vendor keeps its things.

    Its Pythons share the source and the build tree, so that objects are compiled once.
    """

    root: Path
    later_python: str = ""  # The ABI tag of any Python but the build's first.

    @property
    def source(self) -> Path:
        return self.root / "src"

    @property
    def of_python(self) -> Path:
        """The folder for what differs by Python, and for those stages' stamps."""
        return self.root / self.later_python

    @property
    def venv(self) -> Path:
        return self.of_python / "venv"

    @property
    def built(self) -> Path:
        return self.of_python / "built"

    @property
    def repaired(self) -> Path:
        return self.of_python / "repaired"

    @property
    def cache_values(self) -> Path:
        return self.root / "cmake-cache.json"

    @property
    def log(self) -> Path:
        return self.root / "build.log"


@dataclass(frozen=True)
class Step:
    """One recipe, built for one variant."""

    recipe: Recipe
    checkout: Checkout
    folder: StepFolder
    targets: tuple[Target, ...]
    version: str
    features: Mapping[str, FeaturePlan]
    env: Mapping[str, str]
    cmake: Mapping[str, str]
    # Variables that change how fast the build runs, never what it makes.
    runner_env: Mapping[str, str]
    jobs: int
    requires: tuple[str, ...]
    patches: tuple[Path, ...]
    prepare: tuple[tuple[str, ...], ...]
    command: tuple[str, ...]
    needs_files: tuple[str, ...]
    dlopen: tuple[str, ...]
    global_libraries: tuple[str, ...]
    allow_external: tuple[str, ...]
    waive: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    # Folders of the checkout that go into the build's copy even if git ignores them.
    supplied_folders: tuple[str, ...] = ()
    downloads: tuple[PlannedDownload, ...] = ()
    # Optional parts that must serve these targets, and what the targets usually go without.
    required_parts: Mapping[str, tuple[Target, ...]] = field(default_factory=dict)
    absences: tuple[str, ...] = ()
    unset_env: tuple[str, ...] = ()  # The user's variables that the build must not see.

    def to_json(self, user_env: Mapping[str, str] | None = None) -> dict[str, Any]:
        env = dict(sorted({**self.env, **self.runner_env}.items()))
        cmake = {name: str(value) for name, value in self.cmake.items()}
        secrets = (user_env or {}, env, cmake)
        return {
            "recipe": self.recipe.name,
            "version": self.version,
            "source": self.checkout.path and str(self.checkout.path),
            "commit": self.checkout.commit or None,
            "directory": str(self.folder.source),
            "targets": _names(self.targets),
            "features": {name: feature.to_json() for name, feature in self.features.items()},
            "absences": list(self.absences),
            "downloads": [download.to_json() for download in self.downloads],
            "jobs": self.jobs,
            "env": redacted_settings(env, *secrets),
            "unset_env": [name for name in self.unset_env if name not in env],
            "cmake": redacted_settings(self.cmake, *secrets),
            "requires": list(self.requires),
            "patches": _names(self.patches),
            "commands": redacted_commands((*self.prepare, self.command), *secrets),
        }


@dataclass(frozen=True)
class VariantPlan:
    """The wheels for one vendor and one Python."""

    backend: Backend
    targets: tuple[Target, ...]
    toolchain: Toolchain | None
    folder: Path
    steps: tuple[Step, ...]
    python: Interpreter | None = None  # None if the request has only `python`.

    @property
    def python_version(self) -> str:
        return self.python.version if self.python else ""

    def to_json(self, user_env: Mapping[str, str] | None = None) -> dict[str, Any]:
        return {
            "backend": self.backend,
            "python": self.python_version or None,
            "targets": _names(self.targets),
            "toolchain": self.toolchain and self.toolchain.to_json(),
            "steps": [step.to_json(user_env) for step in self.steps],
        }


@dataclass(frozen=True)
class Plan:
    request: Request
    variants: tuple[VariantPlan, ...]
    warnings: tuple[str, ...]

    @property
    def steps(self) -> list[Step]:
        return [step for variant in self.variants for step in variant.steps]

    def to_json(self) -> dict[str, Any]:
        return {
            "profile": self.request.profile,
            "variants": [variant.to_json(self.request.user_env) for variant in self.variants],
            "warnings": list(self.warnings),
        }


def _names(things: tuple[object, ...]) -> list[str]:
    return [str(thing) for thing in things]
