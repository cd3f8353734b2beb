"""The build step. It runs the commands that a person would, so its log shows how to repeat it."""

import json
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from packaging.version import Version

import prodwheels
from prodwheels import process
from prodwheels.errors import InputError, ProdwheelsError
from prodwheels.nightly.record import BuildRecord, PlannedFeature
from prodwheels.nightly.tonight import Tonight
from prodwheels.plan.versions import QUICK_LABEL
from prodwheels.process.redact import redactor
from prodwheels.targets import Backend, Target, by_backend

# From where this copy is, which may be a checkout that was never installed.
_PRODWHEELS = (
    *(sys.executable, "-P", "-c"),
    "import sys; sys.path.insert(0, sys.argv.pop(1)); "
    "from prodwheels.cli import main; sys.exit(main())",
    str(Path(prodwheels.__file__).parent.parent),
)


def ci_plan(tonight: Tonight) -> dict[str, Any]:
    """What a CI system needs to lay out the night's jobs."""
    _prepare(tonight)
    gpus = (t.base for t in tonight.config.gate.require_gpu_pass if t.backend != "cpu")
    return {
        "night": tonight.name,
        "builds": _plan(tonight, tonight.config.targets, "--matrix")["matrix"],
        "gpus": list(dict.fromkeys(gpus)),
    }


def build(tonight: Tonight, only: Backend | None = None) -> list[BuildRecord]:
    """Build every variant, or one. A failure is recorded for the report, not raised."""
    variants = by_backend(tonight.config.targets)
    if only and only not in variants:
        raise InputError(f"no target of the nightly is for {only}", "Check --backend.")
    records, prepared = [], False
    for backend in [only] if only else variants:
        started, file = time.monotonic(), tonight.builds_dir / f"{backend}.json"
        _discard_earlier_try(tonight, backend, file)
        # Stands if we are killed, so that no later gate takes half a set for a whole one.
        BuildRecord(backend=backend, seconds=0, error="the build did not finish").write(file)
        features: list[PlannedFeature] = []
        before, error = set(tonight.wheels()), ""
        try:
            if not prepared:
                _prepare(tonight)
                prepared = True
            _build_variant(tonight, backend, variants[backend], features)
        except ProdwheelsError as failure:
            error = redactor(process.own_environment())(f"{failure.message}\n{failure.hint}")
        records.append(
            BuildRecord(
                backend=backend,
                seconds=round(time.monotonic() - started, 1),
                error=error.strip(),
                features=tuple(features),
                wheels=tuple(sorted(wheel.name for wheel in set(tonight.wheels()) - before)),
            )
        )
        records[-1].write(file)
    return records


def _discard_earlier_try(tonight: Tonight, backend: Backend, record: Path) -> None:
    if record.exists():
        earlier = BuildRecord.read(record).wheels
        for wheel in (wheel for wheel in tonight.wheels() if wheel.name in earlier):
            wheel.unlink()
    for file in (_log(tonight, backend), *tonight.results_dir.glob("*.json")):
        file.unlink(missing_ok=True)


def _build_variant(
    tonight: Tonight, backend: Backend, targets: Sequence[Target], features: list[PlannedFeature]
) -> None:
    config = tonight.config
    steps = _plan(tonight, targets)["variants"][0]["steps"]
    features += (
        PlannedFeature(name=name, targets=feature["targets"], reason=feature["reason"])
        for step in steps
        for name, feature in step["features"].items()
    )
    # A file name never changes its bytes, so each night's wheels need a version of their own.
    vendor = (Version(steps[0]["version"]).local or backend).removesuffix(f".{QUICK_LABEL}")
    arguments = [
        *_request(tonight, targets),
        f"--version-suffix=+{vendor}.{tonight.name}",
        f"--output-dir={tonight.wheels_dir}",
        *(f"--allow-external={soname}" for soname in config.gate.allow_external),
        *(f"--waive={waiver}" for waiver in config.gate.waive),
        *config.build.arguments,
    ]
    _run(tonight, [*_PRODWHEELS, "build", *arguments], f"the {backend} build", backend)


def _request(tonight: Tonight, targets: Sequence[Target]) -> list[str]:
    config, build = tonight.config, tonight.config.build
    folders = {
        "work-dir": config.work_dir,
        "rocm-prefix": build.rocm_prefix,
        "cuda-prefix": build.cuda_prefix,
    }
    return [
        *tonight.recipes,
        f"--targets={','.join(map(str, targets))}",
        f"--profile={build.profile}",
        f"--python={tonight.python}",
        *(f"--recipe-dir={folder}" for folder in tonight.recipe_dirs),
        *(f"--source={name}={tonight.path(folder)}" for name, folder in build.sources.items()),
        *(f"--feature={name}={choice}" for name, choice in build.features.items()),
        *(f"--{flag}={tonight.path(folder)}" for flag, folder in folders.items() if folder),
    ]


def _plan(tonight: Tonight, targets: Sequence[Target], *flags: str) -> Any:
    command = [*_PRODWHEELS, "plan", *_request(tonight, targets), *flags, "--json"]
    result = process.run(command, env=process.own_environment(), cwd=tonight.base, check=False)
    plan = json.loads(result.stdout or "{}")
    if result.returncode:
        error = plan.get("error", {"message": result.stderr.strip(), "hint": ""})
        kind = InputError if result.returncode == InputError.exit_code else ProdwheelsError
        raise kind(error["message"], error["hint"])
    return plan


def _prepare(tonight: Tonight) -> None:
    redact = redactor(process.own_environment())
    for command in tonight.config.build.before:
        _run(tonight, command, redact(f"the command `{' '.join(command)}`"), "before")


def _run(tonight: Tonight, command: Sequence[str], what: str, log: str) -> None:
    process.run_logged(
        command,
        env=process.own_environment(),
        cwd=tonight.base,
        log=_log(tonight, log),
        what=what,
        on_line=lambda line: tonight.status(line.rstrip()),
    )


def _log(tonight: Tonight, name: str) -> Path:
    return tonight.builds_dir / f"{name}.log"
