"""Finding ROCm: AMD's layout, a distribution's under /usr, or AMD's SDK wheels."""

import re
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from prodwheels import process
from prodwheels.errors import InputError
from prodwheels.toolchain.model import Toolchain

_HOW_TO_GET = (
    "Give --rocm-prefix DIR, or install hipcc (Debian: apt-get install hipcc), "
    "or install AMD's SDK wheels with `prodwheels install-rocm`."
)
_HAS_SDK = "import importlib.util as u, sys; sys.exit(not u.find_spec('rocm_sdk_devel'))"
_VERSION_HEADERS = {"include/rocm-core/rocm_version.h": "ROCM", "include/hip/hip_version.h": "HIP"}
_BITCODE_DIRS = (
    "lib/llvm/amdgcn/bitcode",
    "amdgcn/bitcode",
    "lib/*-linux-gnu/amdgcn/bitcode",
    "lib/amdgcn/bitcode",
)


def find_rocm(prefix: Path | None, python: Path, env: Mapping[str, str]) -> Toolchain:
    """The first of: `prefix`, ROCM_PATH, wheels of `python` or ours, hipcc on PATH, /opt/rocm."""
    if prefix:
        return _from_prefix(prefix, "--rocm-prefix", env)
    for variable in ("ROCM_PATH", "ROCM_HOME"):
        if env.get(variable):
            return _from_prefix(Path(env[variable]), variable, env)
    found = shutil.which("hipcc", path=env.get("PATH"))
    hipcc, owners = Path(found).resolve() if found else None, [python, Path(sys.executable)]
    # A script of another environment's SDK wheels lies in no ROCm prefix.
    if hipcc and all(hipcc.with_name(name).is_file() for name in ("rocm-sdk", "python")):
        owners.append(hipcc.with_name("python"))
    for owner in dict.fromkeys(owners):
        if process.run([owner, "-I", "-c", _HAS_SDK], env=env, check=False).returncode == 0:
            root, version = (
                process.run([owner, "-I", "-m", "rocm_sdk", *words], env=env).stdout.splitlines()[
                    -1
                ]
                for words in (("path", "--root"), ("version",))
            )
            return _from_prefix(Path(root), "SDK wheels", env, version)
    if hipcc:
        return _from_prefix(hipcc.parent.parent, "hipcc on PATH", env)
    if Path("/opt/rocm").is_dir():
        return _from_prefix(Path("/opt/rocm"), "default prefix", env)
    raise InputError("gfx targets need ROCm, and none was found", _HOW_TO_GET)


def _from_prefix(prefix: Path, origin: str, env: Mapping[str, str], version: str = "") -> Toolchain:
    prefix = prefix.resolve()
    hipcc = prefix / "bin/hipcc"
    if not hipcc.is_file():
        raise InputError(f"{prefix} ({origin}) is not ROCm: it has no bin/hipcc", _HOW_TO_GET)
    # With nvcc on PATH, hipcc would otherwise compile for NVIDIA.
    own = {"HIP_PLATFORM": "amd", "ROCM_PATH": str(prefix), "ROCM_HOME": str(prefix)}
    clang = _clang(prefix, {**env, **own})
    bitcode = _bitcode_dir(prefix, clang, env)
    own |= {"HIP_DEVICE_LIB_PATH": str(bitcode), "CMAKE_PREFIX_PATH": str(prefix)}
    library_dirs = [*prefix.glob("lib/*-linux-gnu"), prefix / "lib", prefix / "lib64"]
    modules = [folder / "cmake/hip" for folder in library_dirs if (folder / "cmake/hip").is_dir()]
    linker = clang.with_name("ld.lld")
    return Toolchain(
        backend="rocm",
        origin=origin,
        prefix=prefix,
        version=version or _version(prefix),
        compiler=hipcc,
        library_dirs=tuple(folder for folder in library_dirs if folder.is_dir()),
        code_generators=(
            hipcc,
            clang,
            *([linker] if linker.exists() else []),
            *sorted(bitcode.glob("*.bc")),
        ),
        env=own,
        cmake={"CMAKE_MODULE_PATH": str(modules[0])} if modules else {},
        llvm_bin=clang.parent,
    )


def _clang(prefix: Path, env: Mapping[str, str]) -> Path:
    """The clang that hipcc drives, which a distribution keeps outside the ROCm tree."""
    command = [str(prefix / "bin/hipcc"), "--offload-arch=gfx90a", "-print-resource-dir"]
    lines = process.run(command, env=env, check=False).stdout.splitlines()
    candidates = [
        Path(line).parents[2] / "bin/clang" for line in lines if len(Path(line).parents) > 3
    ]
    candidates += [prefix / "lib/llvm/bin/clang", prefix / "llvm/bin/clang"]
    for clang in candidates:
        if clang.is_file():
            return clang
    raise InputError(
        f"{command[0]} has no clang to drive", "Install ROCm's LLVM, or set HIP_CLANG_PATH."
    )


def _bitcode_dir(prefix: Path, clang: Path, env: Mapping[str, str]) -> Path:
    candidates = [Path(env["HIP_DEVICE_LIB_PATH"])] if env.get("HIP_DEVICE_LIB_PATH") else []
    candidates += sorted(clang.parent.parent.glob("lib/clang/*/amdgcn/bitcode"))
    candidates += sorted(clang.parent.parent.glob("lib/clang/*/lib/amdgcn/bitcode"))
    candidates += [found for pattern in _BITCODE_DIRS for found in prefix.glob(pattern)]
    for folder in candidates:
        if (folder / "ocml.bc").is_file():
            return folder
    raise InputError(
        f"{prefix} has no device bitcode (ocml.bc)",
        "Install ROCm's device libraries, or set HIP_DEVICE_LIB_PATH to their folder.",
    )


def _version(prefix: Path) -> str:
    info = prefix / ".info/version"
    if info.is_file() and (match := re.match(r"\d+(\.\d+)+", info.read_text())):
        return match[0]
    for name, macro in _VERSION_HEADERS.items():
        text = (prefix / name).read_text() if (prefix / name).is_file() else ""
        parts = dict(re.findall(rf"#define\s+{macro}_VERSION_(MAJOR|MINOR|PATCH)\s+(\d+)", text))
        if len(parts) == 3:
            return "{MAJOR}.{MINOR}.{PATCH}".format_map(parts)
    raise InputError(
        f"{prefix} has no HIP headers to tell its version",
        "Install HIP's development files (Debian: apt-get install libamdhip64-dev).",
    )
