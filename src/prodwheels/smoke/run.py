"""A smoke run: every variant, with every installer, through every check."""

import os
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import packaging
from packaging.tags import Tag, parse_tag
from packaging.utils import parse_wheel_filename

from prodwheels import process, resources
from prodwheels.environment import Venv, isolated_environment
from prodwheels.environment.gpus import Gpu, find_gpus
from prodwheels.errors import InputError, ProdwheelsError
from prodwheels.files import sha256_file
from prodwheels.owned import OwnedFolder
from prodwheels.process.redact import redactor
from prodwheels.recipe import load_recipe, recipe_files
from prodwheels.smoke.installers import find_uv
from prodwheels.smoke.jobs import Runner
from prodwheels.smoke.remote import fetch_newest
from prodwheels.smoke.results import Check, Install, Results
from prodwheels.smoke.suite import Suite, suite_of
from prodwheels.smoke.trial import Trial
from prodwheels.smoke.variants import Wheel, WheelGroup, read_wheel, split_variants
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
    with scratch_folder(options.work_dir) as scratch:
        return _smoke([path.absolute() for path in paths], "", options, scratch)


def smoke_index(index: str, packages: Sequence[str], options: SmokeOptions) -> Results:
    """Test the newest wheels of `packages`, or of every project, installed from the index."""
    with scratch_folder(options.work_dir) as scratch:
        paths = fetch_newest(index, packages, _tags(options.python), scratch / "wheels")
        return _smoke(paths, index, options, scratch)


def scratch_folder(work_dir: Path | None) -> AbstractContextManager[Path]:
    # Not /tmp: it is often in memory, or mounted so that no library in it can be loaded.
    return OwnedFolder(resources.work_dir(work_dir)).scratch()


def _tags(python: Path) -> set[Tag]:
    command = [python, "-IS", "-c", _PRINT_TAGS, Path(packaging.__file__).parent.parent]
    words = process.run([str(word) for word in command], env=isolated_environment()).stdout.split()
    return {tag for word in words for tag in parse_tag(word)}


def _smoke(paths: Sequence[Path], index: str, options: SmokeOptions, scratch: Path) -> Results:
    if "uv" in options.installers:
        find_uv()  # Before the first long install.
    wheels = _installable([read_wheel(path) for path in paths], options)
    suites = find_suites(wheels, options)
    digests = {wheel: sha256_file(wheel.path) for wheel in wheels}
    installs = []
    for variant in split_variants(wheels, suites.keys(), deep=not options.targets):
        targets, gpus = gpus_to_test(variant, options)
        checks: list[Check] = []
        for installer in options.installers:
            options.status(f"{variant.name}: testing with {installer}")
            folder = OwnedFolder(scratch).make(installer)
            venv = Venv(folder / "venv")
            venv.create(options.python)
            runner = Runner(venv.python, folder, options.timeout, [venv.path])
            trial = Trial(venv, runner, variant, targets, gpus, suites, installer, index)
            checks += trial.checks(thorough=not checks)
            OwnedFolder(scratch).remove(folder)
        own = {wheel.path.name: digests[wheel] for wheel in variant.wheels.values()}
        installs.append(recorded(variant, own, targets, checks, scratch))
    if changed := [w.path.name for w in wheels if sha256_file(w.path) != digests[w]]:
        raise ProdwheelsError(
            f"{', '.join(changed)} changed during the tests", "Let its build finish first."
        )
    return Results(installs=tuple(installs))


def gpus_to_test(
    variant: WheelGroup, options: SmokeOptions
) -> tuple[tuple[str, ...], dict[str, Gpu]]:
    """The targets to report, and this machine's GPUs of the variant's vendor."""
    asked = [target.base for target in options.targets if target.backend == variant.backend]
    gpus = find_gpus(variant.backend)
    # A GPU with no code of its own may run another's, or be the one that the set forgot.
    found = sorted(variant.targets | gpus.keys(), key=lambda name: (len(name), name))
    return tuple(dict.fromkeys(asked or found)) if variant.uses_gpus else (), gpus


def recorded(
    variant: WheelGroup,
    digests: dict[str, str],
    targets: tuple[str, ...],
    checks: Sequence[Check],
    scratch: Path,
) -> Install:
    """A variant's checks as they are stored: without secrets, or paths of the scratch folder."""
    return Install(
        name=variant.name,
        backend=variant.backend,
        wheels=digests,
        targets=targets,
        checks=tuple(_tidied(check, variant, scratch) for check in checks),
    )


def _installable(wheels: Sequence[Wheel], options: SmokeOptions) -> list[Wheel]:
    """The variants that this Python can install.

    Without a wheel that is the same release for another Python. Any other must install.
    """
    tags = _tags(options.python)
    fitting = [w for w in wheels if not tags.isdisjoint(parse_wheel_filename(w.path.name)[3])]
    releases = {(wheel.name, wheel.version) for wheel in fitting}
    others = [w for w in wheels if w not in fitting and (w.name, w.version) in releases]
    for wheel in others:
        options.status(f"{wheel.path.name} is for another Python, and is not tested")
    return [wheel for wheel in wheels if wheel not in others]


def find_suites(wheels: Sequence[Wheel], options: SmokeOptions) -> dict[str, Suite]:
    """The recipes' checks for these wheels, by distribution."""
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


def _tidied(check: Check, variant: WheelGroup, scratch: Path) -> Check:
    redact = redactor(os.environ)
    ours = rf"{re.escape(str(scratch))}/(\w+/venv/lib/[^/]+/)?"
    reason = redact(re.sub(ours, "", check.reason))[:_MOST_REASON_CHARACTERS]
    return check.model_copy(
        update={
            "name": redactor(os.environ, words=False)(check.name),
            "reason": reason.encode(errors="replace").decode().rstrip(),
            "seconds": round(check.seconds, 3),
            "version": check.version or str(variant.top.version),
        }
    )
