"""`rocm-sdk test`: the installed wheels work, as far as can be shown without a GPU."""

import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from . import _devel
from ._child import Outcome, run_program
from ._dist_info import ALL_PACKAGES
from ._doctor import version_problems, wheel_versions
from ._probe import installed_libraries, probe, sharing_a_process
from ._selftest_builds import cmake_outcomes, compiler_outcomes
from ._selftest_data import data_outcomes

# Scripts that load a library by its path, and a harmless argument.
_MONITORS = {"bin/rocm-smi": ("rocm_smi64", "--showid"), "bin/amd-smi": ("amd_smi", "version")}


def self_test(timeout: float) -> int:
    """Print each outcome as it comes, and return the exit status."""
    counts = {"passed": 0, "FAILED": 0, "not tested": 0}
    for name, failure in _outcomes(timeout):
        result = "not tested" if failure is None else "FAILED" if failure else "passed"
        counts[result] += 1
        print(f"{result:10}  {name}{': ' + failure if failure else ''}", flush=True)
    print(", ".join(f"{count} {result.lower()}" for result, count in counts.items()))
    return 1 if counts["FAILED"] else 0


def _outcomes(timeout: float) -> Iterator[Outcome]:
    problems = version_problems(wheel_versions())
    yield "the wheels are of one version", "; ".join(problem.message for problem in problems)
    libraries = installed_libraries()
    for name in libraries:
        yield f"{name} loads alone", _load_failure([name], libraries, timeout)
    if names := sharing_a_process(libraries):
        yield "all libraries load together", _load_failure(names, libraries, timeout)
    core = ALL_PACKAGES["core"].folder()
    for program in ("bin/hipconfig", "lib/llvm/bin/clang++"):
        if core and os.path.isfile(f"{core}/{program}"):
            yield f"{program} runs", run_program(program, ["--version"], timeout)[0]
    yield from data_outcomes(libraries, timeout)
    if core:
        yield from _monitor_outcomes(Path(core), libraries, timeout)
        yield from compiler_outcomes(Path(core), timeout)
    if _devel.devel_package():
        yield from _devel_outcomes(libraries, timeout)
    else:
        yield "the devel root (rocm-sdk-devel is not installed)", None


def _load_failure(names: list[str], libraries: dict[str, str], timeout: float) -> str:
    found = probe(names, timeout)
    foreign = (
        f"{path} was loaded instead of {libraries[name]}"
        for name, path in found.paths.items()
        if os.path.realpath(path) != os.path.realpath(libraries[name])
    )
    return found.failure or "; ".join(foreign)


def _monitor_outcomes(core: Path, libraries: dict[str, str], timeout: float) -> Iterator[Outcome]:
    """Test that programs such as rocm-smi find their libraries.

    Their exit status tells of the driver, not of the library, so ask the dynamic loader.
    """
    for program, (name, argument) in _MONITORS.items():
        if name in libraries and (core / program).is_file():
            with tempfile.TemporaryDirectory() as folder:
                env = {**os.environ, "LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": f"{folder}/log"}
                failure, printed = run_program(program, [argument], timeout, env)
                log = b"".join(path.read_bytes() for path in Path(folder).iterdir())
            loaded = set(map(os.path.realpath, re.findall(r"calling init: (.+)", os.fsdecode(log))))
            said = failure or printed.strip().partition("\n")[0] or "it did not load it"
            found = os.path.realpath(libraries[name]) in loaded
            yield f"{program} finds its library", "" if found else said


def _devel_outcomes(libraries: dict[str, str], timeout: float) -> Iterator[Outcome]:
    try:
        root = _devel.get_devel_root()
    except (ImportError, OSError) as error:
        yield "the devel root is assembled", str(error)
        return
    if "amdhip64" in libraries and (root / "include/hip").is_dir():
        wanted = ("lib/cmake/hip/hip-config.cmake", "lib/libamdhip64.so")
        missing = [f"{root / name} is missing" for name in wanted if not (root / name).exists()]
        yield "CMake and the linker can find HIP", "; ".join(missing)
    if (root / "bin/hipconfig").is_file():
        failure, printed = run_program("bin/hipconfig", ["--rocmpath"], timeout)
        agrees = Path(printed.strip()).resolve() == root.resolve()
        yield "hipconfig names the devel root", failure or ("" if agrees else f"it names {printed}")
    yield from cmake_outcomes(root, libraries, timeout)
