"""Importing the installed packages: plainly, and on the awkward hosts that users have."""

import os
import re
import shutil
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import distributions
from pathlib import Path

from prodwheels.owned import OwnedFolder
from prodwheels.smoke.jobs import Ending, Runner
from prodwheels.smoke.results import Check
from prodwheels.smoke.variants import Wheel, WheelGroup

# A toolkit's libraries. The driver's own (libcuda, libnvidia-*, libdrm) belong to the machine.
_GPU_LIBRARY = re.compile(
    r"lib(amd_comgr|amd_smi|amdhip|aotriton|hip|hsa|MIOpen|rccl|roc(?!k)"
    r"|cu(blas|dart|dnn|fft|file|pti|rand|solver|sparse|tensor)|nccl|nv(JitLink|rtc|shmem|ToolsExt))"
    r"[\w-]*\.so[\d.]*"
)


def import_alone(runner: Runner, wheel: Wheel, installer: str) -> tuple[Check, list[str]]:
    """Import a package in a process of its own, where no other has loaded anything for it."""
    ending = runner.run({"packages": wheel.packages})
    return _outcome(f"import/{installer}/{wheel.name}", ending), ending.mapped


def gpu_libraries(runner: Runner, mapped: Iterable[str], name: str = "gpu-libraries") -> Check:
    libraries = _gpu_libraries(mapped)
    if strays := _outside(libraries, runner.homes):
        return Check(name=name, status="failed", reason=f"not from the wheels: {strays}")
    if not libraries:
        return Check(name=name, status="not tested", reason="no GPU library was loaded")
    return Check(name=name, status="passed")


def read_only(runner: Runner, variant: WheelGroup) -> Check:
    """Run it before any other import, which might write what this one would have to."""
    site = _site_packages(runner)
    with _unwritable(site):
        ending = runner.run({"packages": _packages(variant), "read_only": str(site)})
    return _outcome("host/read-only", ending)


def import_orders(runner: Runner, variant: WheelGroup) -> Iterator[Check]:
    packages = _packages(variant)
    if len(packages) > 1:
        yield _outcome("host/import-order", runner.run({"packages": packages}))
        yield _outcome("host/reversed-import-order", runner.run({"packages": packages[::-1]}))


def old_toolkit(runner: Runner, variant: WheelGroup) -> Check:
    """Import with another toolkit on the library path.

    A second copy of each GPU library stands in for an older one, and must not be loaded.
    """
    name = "host/old-toolkit"
    files = (Path(top, n) for top, _, names in os.walk(_site_packages(runner)) for n in names)
    libraries = {file.name: file for file in files if _GPU_LIBRARY.fullmatch(file.name)}
    if not libraries:
        return Check(name=name, status="not tested", reason="the wheels hold no GPU library")
    with _temporary(runner, "old-toolkit") as toolkit:
        for library in libraries.values():
            _link(library, toolkit / library.name)
        search = os.pathsep.join(filter(None, (str(toolkit), os.environ.get("LD_LIBRARY_PATH"))))
        ending = runner.run({"packages": _packages(variant)}, {"LD_LIBRARY_PATH": search})
    winners = [Path(file).name for file in ending.mapped if Path(file).parent == toolkit]
    fault = f"LD_LIBRARY_PATH wins over the wheels for {', '.join(winners)}" if winners else ""
    return _outcome(name, ending, fault)


def separate_roots(runner: Runner, variant: WheelGroup) -> Check:
    """Each distribution in a folder of its own on sys.path, as Bazel and Nix install them."""
    site = _site_packages(runner)
    with _temporary(runner, "roots") as folder:
        roots = []
        for number, distribution in enumerate(distributions(path=[str(site)])):
            # Deep enough to hold what is installed beside site-packages, such as scripts.
            root = folder / str(number) / site.relative_to(_venv(runner))
            for file in distribution.files or ():
                for path in (file, *_bytecode(site, Path(file))):
                    if (site / path).is_file():
                        _link(site / path, Path(os.path.normpath(root / path)))
            roots.append(str(root))
        ending = runner.run({"packages": _packages(variant), "roots": roots}, flags=["-S"])
    check = _outcome("host/separate-roots", ending)
    if check.status == "passed" and (strays := _outside(_gpu_libraries(ending.mapped), [folder])):
        # Whether the wheels find each other here shows only on a machine with no toolkit.
        reason = f"the import took this machine's {strays} before looking in the other roots"
        return Check(name=check.name, status="not tested", reason=reason)
    return check


def _outcome(name: str, ending: Ending, other_fault: str = "") -> Check:
    errors: Sequence[Mapping[str, str]] = ending.all("error")
    if fault := (errors[0]["reason"] if errors else ending.fault or other_fault):
        return Check(name=name, status="failed", reason=fault, seconds=ending.seconds)
    if unable := ending.all("unable"):
        return Check(name=name, status="not tested", reason=unable[0]["reason"])
    return Check(name=name, status="passed", seconds=ending.seconds)


def _packages(variant: WheelGroup) -> list[str]:
    return list(dict.fromkeys(name for wheel in variant.wheels.values() for name in wheel.packages))


def _gpu_libraries(files: Iterable[str]) -> list[Path]:
    return sorted({path for path in map(Path, files) if _GPU_LIBRARY.fullmatch(path.name)})


def _outside(files: Iterable[Path], folders: Iterable[Path]) -> str:
    real = [folder.resolve() for folder in set(folders)]
    return ", ".join(str(file) for file in files if not any(map(file.is_relative_to, real)))


def _venv(runner: Runner) -> Path:
    return runner.python.parent.parent


def _site_packages(runner: Runner) -> Path:
    return next(_venv(runner).glob("lib/*/site-packages"))


def _bytecode(site: Path, file: Path) -> list[Path]:
    """What Python compiled from a file. Compiling all of a large package again takes long."""
    cache, tag = file.parent / "__pycache__", site.parent.name.removeprefix("python")
    name = f"{file.stem}.cpython-{tag.replace('.', '')}.pyc"
    return [cache / name] if file.suffix == ".py" else []


def _link(source: Path, destination: Path) -> None:
    """Make a hard link: through a symlink, `$ORIGIN/..` would lead back to the original."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    if not destination.exists():
        try:
            os.link(source, destination)
        except OSError:
            shutil.copy2(source, destination)


@contextmanager
def _temporary(runner: Runner, name: str) -> Iterator[Path]:
    scratch = OwnedFolder(runner.scratch)
    try:
        yield scratch.emptied(name)
    finally:
        scratch.remove(name)


@contextmanager
def _unwritable(folder: Path) -> Iterator[None]:
    modes = {path: path.lstat().st_mode for path in (folder, *folder.rglob("*"))}
    modes = {path: mode for path, mode in modes.items() if not stat.S_ISLNK(mode)}
    try:
        for path, mode in modes.items():
            path.chmod(stat.S_IMODE(mode) & ~0o222)
        yield
    finally:
        for path, mode in modes.items():
            if path.exists():
                path.chmod(stat.S_IMODE(mode))
