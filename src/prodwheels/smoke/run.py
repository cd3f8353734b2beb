"""A smoke run: every variant, with every installer, through every check."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import packaging
from packaging.tags import Tag, parse_tag
from packaging.utils import parse_wheel_filename

from prodwheels import process, resources
from prodwheels.environment import Venv, isolated_environment
from prodwheels.environment.gpus import find_gpus
from prodwheels.errors import InputError
from prodwheels.files import sha256_file
from prodwheels.process.redact import redactor
from prodwheels.recipe import load_recipe, recipe_files
from prodwheels.smoke.installers import find_uv
from prodwheels.smoke.jobs import Runner
from prodwheels.smoke.remote import fetch_newest
from prodwheels.smoke.results import Check, Install, Results
from prodwheels.smoke.suite import Suite, suite_of
from prodwheels.smoke.trial import Trial
from prodwheels.smoke.variants import Variant, Wheel, read_wheel, split_variants
from prodwheels.targets import Target

INSTALLERS = ("pip", "uv")

_MOST_REASON_CHARACTERS = 4000
_PRINT_TAGS = """
import sys
sys.path.append(sys.argv[1])
from packaging.tags import sys_tags
print(*sys_tags())
"""


@dataclass(frozen=True)
class SmokeOptions:
    targets: Sequence[Target] = ()  # By default, those of the wheels' code and of this machine.
    installers: Sequence[str] = INSTALLERS
    python: Path = Path(sys.executable)
    recipes: Sequence[str] = ()  # Must each have a wheel. Others are matched by name.
    recipe_dirs: Sequence[Path] = ()
    timeout: int = 300
    work_dir: Path | None = None
    status: Callable[[str], None] = lambda message: None


def smoke_wheels(paths: Sequence[Path], options: SmokeOptions) -> Results:
    with _scratch(options.work_dir) as scratch:
        return _smoke([path.absolute() for path in paths], "", options, scratch)


def smoke_index(index: str, packages: Sequence[str], options: SmokeOptions) -> Results:
    """Test the newest wheels of `packages`, or of every project, installed from the index."""
    with _scratch(options.work_dir) as scratch:
        paths = fetch_newest(index, packages, _tags(options.python), scratch / "wheels")
        return _smoke(paths, index, options, scratch)


@contextmanager
def _scratch(work_dir: Path | None) -> Iterator[Path]:
    # Not /tmp: it is often in memory, or mounted so that no library in it can be loaded.
    parent = resources.work_dir(work_dir)
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="smoke-", dir=parent) as folder:
        yield Path(folder)


def _tags(python: Path) -> set[Tag]:
    command = [python, "-IS", "-c", _PRINT_TAGS, Path(packaging.__file__).parent.parent]
    words = process.run([str(word) for word in command], env=isolated_environment()).stdout.split()
    return {tag for word in words for tag in parse_tag(word)}


def _smoke(paths: Sequence[Path], index: str, options: SmokeOptions, scratch: Path) -> Results:
    if "uv" in options.installers:
        find_uv()  # Before the first long install.
    wheels = _installable([read_wheel(path) for path in paths], options)
    suites = _suites(wheels, options)
    installs = []
    for variant in split_variants(wheels, suites.keys(), deep=not options.targets):
        asked = [target.base for target in options.targets if target.backend == variant.backend]
        gpus = find_gpus(variant.backend)
        # A GPU with no code of its own may run another's, or be the one that the set forgot.
        found = sorted(variant.targets | gpus.keys(), key=lambda name: (len(name), name))
        targets = () if variant.backend == "cpu" else tuple(dict.fromkeys(asked or found))
        name = f"{variant.top.name} {variant.top.version}"
        checks: list[Check] = []
        for installer in options.installers:
            options.status(f"{name}: testing with {installer}")
            runner = Runner(
                Venv(scratch / installer / "venv"), scratch / installer, options.timeout
            )
            runner.scratch.mkdir()
            runner.venv.create(options.python)
            trial = Trial(runner, variant, targets, gpus, suites, installer, index)
            checks += trial.checks(thorough=not checks)
            shutil.rmtree(runner.scratch)
        installs.append(
            Install(
                name=name,
                backend=variant.backend,
                wheels={w.path.name: sha256_file(w.path) for w in variant.wheels.values()},
                targets=targets,
                checks=tuple(_tidied(check, variant, scratch) for check in checks),
            )
        )
    return Results(installs=tuple(installs))


def _installable(wheels: Sequence[Wheel], options: SmokeOptions) -> list[Wheel]:
    """Without a wheel that is the same release for another Python. Any other must install."""
    tags = _tags(options.python)
    fitting = [w for w in wheels if not tags.isdisjoint(parse_wheel_filename(w.path.name)[3])]
    releases = {(wheel.name, wheel.version) for wheel in fitting}
    others = [w for w in wheels if w not in fitting and (w.name, w.version) in releases]
    for wheel in others:
        options.status(f"{wheel.path.name} is for another Python, and is not tested")
    return [wheel for wheel in wheels if wheel not in others]


def _suites(wheels: Sequence[Wheel], options: SmokeOptions) -> dict[str, Suite]:
    """By distribution."""
    names = {wheel.name for wheel in wheels}
    suites: dict[str, Suite] = {}
    for recipe in (*dict(recipe_files(options.recipe_dirs)), *options.recipes):
        suite = suite_of(load_recipe(recipe, options.recipe_dirs))
        suites |= dict.fromkeys(names & suite.distributions, suite)
        if recipe in options.recipes and suite.paths and names.isdisjoint(suite.distributions):
            raise InputError(
                f"no wheel belongs to the recipe '{suite.name}', so its checks cannot run",
                "Name the recipe after the distribution that it builds.",
            )
    return suites


def _tidied(check: Check, variant: Variant, scratch: Path) -> Check:
    redact = redactor(os.environ)
    ours = rf"{re.escape(str(scratch))}/(\w+/venv/lib/[^/]+/)?"
    reason = redact(re.sub(ours, "", check.reason))[:_MOST_REASON_CHARACTERS]
    return check.model_copy(
        update={
            "name": redact(check.name),
            "reason": reason.encode(errors="replace").decode().rstrip(),
            "seconds": round(check.seconds, 3),
            "version": check.version or str(variant.top.version),
        }
    )
