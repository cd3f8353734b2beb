"""The build step. It runs the commands that a person would, so its log shows how to repeat it."""

import json
import sys
import time
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from packaging.version import Version

import prodwheels
from prodwheels import process
from prodwheels.errors import InputError, ProdwheelsError
from prodwheels.files import sha256_file
from prodwheels.nightly.publishing import refuse_taken_name, visible_state
from prodwheels.nightly.record import BuildRecord, PlannedFeature
from prodwheels.nightly.tonight import Tonight
from prodwheels.owned import OwnedFolder
from prodwheels.plan.versions import QUICK_LABEL
from prodwheels.process.redact import redacted, redactor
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
    refuse_taken_name(tonight, visible_state(tonight))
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
    refuse_taken_name(tonight, visible_state(tonight))
    chosen = [only] if only else list(variants)
    _discard_earlier_tries(tonight, keep=variants.keys() - chosen)
    folder, records, prepared = OwnedFolder(tonight.folder), [], False
    for backend in chosen:
        started, targets = time.monotonic(), variants[backend]
        # Stands if we are killed, so that no later gate takes half a set for a whole one.
        record = _save(
            tonight,
            BuildRecord(backend=backend, seconds=0, night=tonight.name),
            targets=[*map(str, targets)],
            error="the build did not finish",
        )
        error = ""
        try:
            if not prepared:
                _prepare(tonight)
                prepared = True
            steps = _plan(tonight, targets)["variants"][0]["steps"]
            recipes = [step["recipe"] for step in steps]
            record = _save(tonight, record, recipes=recipes, features=_features(steps))
            with folder.scratch() as output:
                _build_variant(tonight, backend, targets, steps[0]["version"], output)
                digests = {w.name: sha256_file(w) for w in sorted(output.glob("*.whl"))}
                # Before they are moved, so that a rerun knows every wheel to be its own.
                record = _save(tonight, record, wheels=[*digests], digests=digests)
                for name in digests:
                    folder.move(output / name, tonight.wheels_dir / name)
        except ProdwheelsError as failure:
            error = f"{failure.message}\n{failure.hint}".strip()
        seconds = round(time.monotonic() - started, 1)
        records.append(_save(tonight, record, error=error, seconds=seconds))
    return records


def _save(tonight: Tonight, record: BuildRecord, **changes: object) -> BuildRecord:
    hidden = {key: changes[key] for key in changes.keys() & {"error", "features"}}
    fields = {**record.model_dump(by_alias=True), **changes}
    record = BuildRecord.model_validate(fields | redacted(hidden, process.own_environment()))
    record.write(OwnedFolder(tonight.folder).path(tonight.builds_dir / f"{record.backend}.json"))
    return record


def _discard_earlier_tries(tonight: Tonight, keep: Collection[Backend]) -> None:
    """Delete the wheels that earlier builds recorded as theirs. Smoke results stay."""
    folder, records = OwnedFolder(tonight.folder), tonight.build_records()
    kept = [record for record in records.values() if record.backend in keep]
    shared = {wheel for record in kept for wheel in record.wheels}
    for record in (record for record in records.values() if record not in kept):
        for wheel in tonight.wheels():
            if wheel.name in record.wheels and wheel.name not in shared:
                folder.remove(wheel)
        folder.remove(_log(tonight, record.backend))
        folder.remove(tonight.builds_dir / f"{record.backend}.json")


def _features(steps: Sequence[Any]) -> list[dict[str, Any]]:
    return [
        PlannedFeature(name=name, targets=feature["targets"], reason=feature["reason"]).model_dump()
        for step in steps
        for name, feature in step["features"].items()
    ]


def _build_variant(
    tonight: Tonight, backend: Backend, targets: Sequence[Target], version: str, output: Path
) -> None:
    config = tonight.config
    # A file name never changes its bytes, so each night's wheels need a version of their own.
    vendor = (Version(version).local or backend).removesuffix(f".{QUICK_LABEL}")
    arguments = [
        *_request(tonight, targets),
        f"--version-suffix=+{vendor}.{tonight.name}",
        f"--output-dir={output}",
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
    return OwnedFolder(tonight.folder).path(tonight.builds_dir / f"{name}.log")
