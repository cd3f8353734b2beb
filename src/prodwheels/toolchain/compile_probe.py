"""Asking a GPU compiler whether it accepts a target, by compiling something for it."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from prodwheels import process
from prodwheels.gpus.catalogue import KNOWN_GFX
from prodwheels.gpus.target import Target
from prodwheels.owned import temporary_folder
from prodwheels.toolchain.model import Toolchain

_TIMEOUT_SECONDS = 600
# The call to sinf links the device bitcode, which a mismatched compiler cannot read.
_KERNEL = """
#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif
__global__ void probe(float *values) { values[threadIdx.x] = sinf(values[threadIdx.x]); }
"""


def try_compile(
    toolchain: Toolchain,
    target: Target,
    env: Mapping[str, str],
    source: Path | None = None,
    flags: Sequence[str] = (),
) -> str | None:
    """The compiler's first error for `source`, by default a tiny kernel, or None if it compiles."""
    with temporary_folder() as folder:
        if source is None:
            source = folder / "probe.cu"
            source.write_text(_KERNEL)
        command = [str(toolchain.compiler), *target.compiler_flags, *flags]
        variable, flag = toolchain.host_compiler_option or ("", "")
        if env.get(variable):
            command.append(f"{flag}={env[variable]}")
        command += ["-c", str(source), "-o", "probe.o"]
        # So that the compiler's own temporary files go with the folder, if it is killed.
        env = {**env, "TMPDIR": str(folder)}
        try:
            process.run(command, env=env, cwd=folder, timeout=_TIMEOUT_SECONDS)
        except process.ProcessError as error:
            return error.message
    return None


def listed_targets(toolchain: Toolchain, env: Mapping[str, str]) -> list[str]:
    """The targets that the toolchain itself names, to offer in place of a refused one."""
    found = (re.fullmatch(r"oclc_isa_version_(\w+)\.bc", f.name) for f in toolchain.code_generators)
    names = list({f"gfx{match[1]}" for match in found if match} & KNOWN_GFX)
    if flag := toolchain.list_targets_flag:
        names += process.run([toolchain.compiler, flag], env=env, check=False).stdout.split()
    return sorted(names, key=lambda name: (len(name), name))
