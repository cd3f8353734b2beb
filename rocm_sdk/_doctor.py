"""`rocm-sdk doctor`: what is installed, which copy of each library wins, and what to mend."""

import base64
import hashlib
import json
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from importlib import metadata

from . import _LIBRARIES, _loader, _registry
from ._dist_info import ALL_PACKAGES
from ._gpus import detect_gpus
from ._probe import installed_libraries, probe, sharing_a_process


@dataclass(frozen=True)
class Problem:
    message: str
    fix: str


def doctor(as_json: bool, timeout: float) -> int:
    """Print the report, and return the exit status."""
    wheels, gpus = wheel_versions(), detect_gpus()
    # Without core, every library would fail for that one reason.
    loaded, load_problems = _load(timeout) if ALL_PACKAGES["core"].folder() else ({}, [])
    problems = [*version_problems(wheels), *load_problems, *_gpu_problems(gpus, wheels)]
    if as_json:
        report = {
            "schema": 1,
            "wheels": wheels,
            "targets": _registry.TARGETS,
            "gpus": gpus,
            "libraries": loaded,
            "problems": [asdict(problem) for problem in problems],
        }
        print(_without_home(json.dumps(report, indent=2, ensure_ascii=False)))
    else:
        for name, value in {**wheels, **loaded}.items():
            print(f"{name:28} {value}")
        print(f"{'targets':28} {' '.join(_registry.TARGETS) or 'none'}")
        print(f"{'GPUs':28} {' '.join(gpus) or 'none found'}")
        for problem in problems:
            print(f"problem: {problem.message}\n    fix: {problem.fix}")
        print(f"{len(problems) or 'no'} problem{'' if len(problems) == 1 else 's'} found")
    return 1 if problems else 0


def wheel_versions() -> dict[str, str]:
    """The SDK's installed distributions."""
    names = [entry.distribution for entry in ALL_PACKAGES.values()]
    found = {"rocm": _registry.WHEEL_VERSION}
    for name in [*names, *_registry.DEVICE_WHEELS.values()]:
        versions = (_loader.installed_version(f"{root or '.'}/_", name) for root in sys.path)
        if version := next(filter(None, versions), None):
            found[name] = version
    return found


def version_problems(wheels: dict[str, str]) -> Iterator[Problem]:
    if not ALL_PACKAGES["core"].folder():
        yield Problem("rocm-sdk-core is not installed", _install("rocm-sdk-core"))
    for name, version in wheels.items():
        if version != wheels["rocm"]:
            yield Problem(f"{name} is {version}, but rocm is {wheels['rocm']}", _install(name))


def _load(timeout: float) -> tuple[dict[str, str], list[Problem]]:
    libraries = installed_libraries()
    probes = {"": probe(sharing_a_process(libraries), timeout)}
    if together := probes[""].failure:
        # The registry lists dependencies first, so the first to fail is the cause.
        probes, broken = {}, set[str]()
        for name in libraries:
            if broken.isdisjoint(_LIBRARIES[name][3]):
                probes[name] = probe([name], timeout)
            if name not in probes or probes[name].failure:
                broken.add(name)
    loaded = {name: path for found in probes.values() for name, path in found.paths.items()}
    problems = [
        Problem(f"{name} does not load: {found.failure}", _cure(name, libraries[name], timeout))
        for name, found in probes.items()
        if found.failure
    ]
    if together and not problems:
        problems.append(Problem(f"the libraries do not load together: {together}", "Report it."))
    for warning in dict.fromkeys(text for found in probes.values() for text in found.warnings):
        if "already loaded" in warning:
            problems.append(Problem(warning, "Take the other build out of LD_PRELOAD."))
    return loaded, problems


def _cure(name: str, path: str, timeout: float) -> str:
    """The fix for a library that does not load. A reinstall helps only if its file is damaged."""
    distribution = _registry.PACKAGES[_LIBRARIES[name][0]][0]
    if _is_damaged(distribution, path):
        return _install(distribution, "--force-reinstall --no-deps ")
    for variable in filter(os.environ.get, ("LD_LIBRARY_PATH", "LD_PRELOAD")):
        value = os.environ.pop(variable)
        try:
            if not probe([name], timeout).failure:
                return f"unset {variable}"
        finally:
            os.environ[variable] = value
    return (
        "Its file is intact, so a reinstall will not help. Install any system library that the "
        "message names, or else check the GPU driver."
    )


def _is_damaged(distribution: str, path: str) -> bool:
    """Whether a file is gone, or differs from what RECORD says."""
    try:
        with open(path, "rb") as file:
            digest = hashlib.sha256()
            while chunk := file.read(1 << 20):
                digest.update(chunk)
        listed = metadata.files(distribution) or ()
    except (OSError, metadata.PackageNotFoundError):
        return True
    found = base64.urlsafe_b64encode(digest.digest()).rstrip(b"=").decode()
    hashes = (one.hash for one in listed if path.endswith(f"/{one}"))
    return any(one and one.mode == "sha256" and one.value != found for one in hashes)


def _gpu_problems(gpus: list[str], wheels: dict[str, str]) -> Iterator[Problem]:
    for gpu in gpus:
        device_wheel = _registry.DEVICE_WHEELS.get(gpu)
        if _registry.TARGETS and gpu not in _registry.TARGETS:
            yield Problem(
                f"this machine has a {gpu}, but the SDK is for {', '.join(_registry.TARGETS)}",
                f"Install an SDK made with: prodwheels sdk --targets {gpu}",
            )
        elif device_wheel and "rocm-sdk-libraries" in wheels and device_wheel not in wheels:
            yield Problem(f"no kernels for the {gpu} are installed", _install(device_wheel))


def _install(distribution: str, flags: str = "") -> str:
    return f"pip install {flags}{distribution}=={_registry.WHEEL_VERSION}"


def _without_home(text: str) -> str:
    home = os.path.expanduser("~").rstrip("/")
    return re.sub(rf"(?<![\w/]){re.escape(home)}(?=/)", "~", text) if home else text
