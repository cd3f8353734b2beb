"""A smoke run: every variant, with every installer, through every check."""

import os
import platform
import re
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from packaging.tags import INTERPRETER_SHORT_NAMES, Tag, compatible_tags, cpython_tags, generic_tags
from packaging.utils import parse_wheel_filename

from prodwheels import process, resources
from prodwheels.against import Against, resolve_for_install, validate_against
from prodwheels.environment import Venv, isolated_environment
from prodwheels.environment.gpus import Gpu, find_gpus
from prodwheels.errors import InputError, ProdwheelsError
from prodwheels.files import sha256_file
from prodwheels.interpreters import Interpreter, find_interpreter
from prodwheels.owned import OwnedFolder
from prodwheels.process.redact import redactor
from prodwheels.recipe import load_recipe, recipe_files
from prodwheels.smoke.installers import find_uv
from prodwheels.smoke.jobs import Runner
from prodwheels.smoke.remote import fetch_newest
from prodwheels.smoke.results import Check, Install, Results
from prodwheels.smoke.suite import Suite, suite_of
from prodwheels.smoke.trial import Trial
from prodwheels.smoke.variants import Wheel, WheelGroup, for_python, read_wheel, split_variants
from prodwheels.targets import Target
from prodwheels.wheelset.pythons import Python, admitted_pythons, python_of

INSTALLERS = ("pip", "uv")

_MOST_REASON_CHARACTERS = 4000
_PRINT_ABI = """
import sys, sysconfig
print(sys.implementation.name, sys.version_info[1], sysconfig.get_config_var("SOABI"))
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
    pythons: Sequence[Interpreter] = ()  # In place of `python`: each tests its own wheels.
    against: Sequence[str] = ()  # Wheels, folders or requirements that are installed beside ours.
    pip_arguments: Sequence[str] = ()  # For fetching those.
    allow_external: Sequence[str] = ()  # A module that lacks one of these here is not tested.
    checkouts: Mapping[str, Path] = field(default_factory=dict)  # By recipe, for `test-command`.

    @property
    def interpreters(self) -> Sequence[Interpreter]:
        return self.pythons or [find_interpreter(self.python)]


def smoke_wheels(paths: Sequence[Path], options: SmokeOptions) -> Results:
    validate_against(options.against)
    wheels = dict.fromkeys(options.interpreters, tuple(path.absolute() for path in paths))
    with scratch_folder(options.work_dir) as scratch:
        return _smoke(wheels, "", options, scratch)


def smoke_index(index: str, packages: Sequence[str], options: SmokeOptions) -> Results:
    """Test the newest wheels of `packages`, or of every project, installed from the index."""
    validate_against(options.against)
    with scratch_folder(options.work_dir) as scratch:
        paths = {
            python: fetch_newest(
                index,
                packages,
                interpreter_tags(python.path),
                scratch / "wheels",
                f"Python {python.version}",
            )
            for python in options.interpreters
        }
        return _smoke(paths, index, options, scratch)


def pythons_for(wheels: Sequence[Path]) -> tuple[Interpreter, ...]:
    """The interpreters here that together install the wheels: the running one where it can."""
    running = find_interpreter(None)
    by_name: dict[str, set[frozenset[Python]]] = {}
    for wheel in map(read_wheel, wheels):
        tags = parse_wheel_filename(wheel.path.name)[3]
        by_name.setdefault(wheel.name, set()).add(admitted_pythons(tags))
    chosen: dict[Python, Interpreter] = {}
    for admitted in sorted(set(chain(*by_name.values())), key=_narrowest):
        if admitted.isdisjoint(chosen):
            others = (find_interpreter(str(one), needed=False) for one in sorted(admitted))
            found = (one for one in chain([running], others) if one.path.is_absolute())
            if python := next((one for one in found if python_of(one) in admitted), None):
                chosen[python_of(python)] = python
    # A dependency's spare wheel is no reason to try a Python that the rest is not built for.
    whole = [one for one in chosen if all(one in chain(*each) for each in by_name.values())]
    return tuple(chosen[python] for python in sorted(whole or chosen)) or (running,)


def _narrowest(pythons: frozenset[Python]) -> tuple[int, list[Python]]:
    return len(pythons), sorted(pythons)


def scratch_folder(work_dir: Path | None) -> AbstractContextManager[Path]:
    # Not /tmp: it is often in memory, or mounted so that no library in it can be loaded.
    return OwnedFolder(resources.work_dir(work_dir)).scratch()


def interpreter_tags(python: Path) -> set[Tag]:
    """Worked out here, since our `packaging` may not run on an older Python."""
    answer = process.run([str(python), "-IS", "-c", _PRINT_ABI], env=isolated_environment())
    name, minor, soabi = answer.stdout.split()
    version, label = (3, int(minor)), f"{INTERPRETER_SHORT_NAMES.get(name, name)}3{minor}"
    if name == "cpython":
        own = cpython_tags(version, [f"cp{soabi.split('-')[1]}"])
    else:
        own = generic_tags(label, [soabi.partition(f"-{platform.machine()}")[0].replace("-", "_")])
    return {*own, *compatible_tags(version, label)}


def _smoke(
    paths: Mapping[Interpreter, Sequence[Path]], index: str, options: SmokeOptions, scratch: Path
) -> Results:
    """Test, with each Python, its wheels."""
    if "uv" in options.installers:
        find_uv()  # Before the first long install.
    wheels = {path: read_wheel(path) for own in paths.values() for path in own}
    chosen = {
        python: for_python(
            [wheels[path] for path in own], interpreter_tags(python.path).intersection
        )
        for python, own in paths.items()
    }
    tested = [w for w in wheels.values() if any(w in own for own in chosen.values())]
    for wheel in (wheel for wheel in wheels.values() if wheel not in tested):
        options.status(f"{wheel.path.name} is for another Python, and is not tested")
    suites = find_suites(tested, options)
    digests = {wheel: sha256_file(wheel.path) for wheel in tested}
    # All are resolved first: a Python that --against has nothing for is bad input.
    work = [
        (python, variant, _against(variant, python, options))
        for python, own in chosen.items()
        for variant in split_variants(own, suites.keys(), deep=not options.targets)
    ]
    installs = []
    for python, variant, against in work:
        name = install_name(variant.name, python, among=paths)
        targets, gpus = gpus_to_test(variant, options)
        checks: list[Check] = []
        for installer in options.installers:
            options.status(f"{name}: testing with {installer}")
            folder = OwnedFolder(scratch).make(installer)
            venv = Venv(folder / "venv")
            venv.create(python.path)
            runner = Runner(venv.python, folder, options.timeout, [venv.path])
            trial = Trial(
                *(venv, runner, variant, targets, gpus, suites, installer, index),
                against=against,
                allow_external=options.allow_external,
            )
            checks += trial.checks(thorough=not checks)
            OwnedFolder(scratch).remove(folder)
        hashes = {wheel.path.name: digests[wheel] for wheel in variant.wheels.values()}
        named = tuple(path.name for path in against.named)
        update = {"name": name, "python": python.version, "against": named}
        installs.append(
            recorded(variant, hashes, targets, checks, scratch).model_copy(update=update)
        )
    if changed := [w.path.name for w in tested if sha256_file(w.path) != digests[w]]:
        raise ProdwheelsError(
            f"{', '.join(changed)} changed during the tests", "Let its build finish first."
        )
    return Results(installs=tuple(installs)).versioned()


def install_name(name: str, python: Interpreter, among: Collection[Interpreter]) -> str:
    return f"{name} (Python {python.version})" if len(among) > 1 else name


def _against(variant: WheelGroup, python: Interpreter, options: SmokeOptions) -> Against:
    return resolve_for_install(
        options.against,
        list(variant.wheels.values()),
        python,
        backend=variant.backend if variant.uses_gpus else None,
        pip_arguments=options.pip_arguments,
        work_dir=options.work_dir,
        status=options.status,
    )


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


def find_suites(wheels: Sequence[Wheel], options: SmokeOptions) -> dict[str, Suite]:
    """The recipes' checks for these wheels, by distribution."""
    names = {wheel.name for wheel in wheels}
    suites: dict[str, Suite] = {}
    for recipe in (*dict(recipe_files(options.recipe_dirs)), *options.recipes):
        loaded = load_recipe(recipe, options.recipe_dirs, options.work_dir)
        suite = suite_of(loaded, options.checkouts.get(loaded.name))
        suites |= dict.fromkeys(names & suite.distributions, suite)
        if recipe in options.recipes and suite.has_checks and names.isdisjoint(suite.distributions):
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
