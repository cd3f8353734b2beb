"""Each command that `rocm-sdk doctor` advises is run as printed, and cures."""

import json
import os
import shlex
import sys
from pathlib import Path

import pytest

from support.native import compile_library
from support.tools import run


def fixes(environment, sdk, before="true", **env):
    """The doctor's fixes, in a shell that has run `before` with a pip for the environment."""
    env |= {"PIP_PYTHON": environment.python, "PIP_NO_INDEX": 1, "PIP_FIND_LINKS": sdk.folder}
    env["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    doctor = shlex.join((str(environment.python), "-I", "-m", "rocm_sdk", "doctor", "--json"))
    result = run("bash", "-c", f"{before} >&2 && {doctor}", env=env, status=None)
    assert result.stdout, result.stderr
    problems = json.loads(result.stdout)["problems"]
    return [one["fix"] for one in problems if "this machine has" not in one["message"]]


@pytest.mark.parametrize("harm", ["no core", "mixed versions", "deleted file", "old toolkit"])
def test_the_advised_command_cures(own, sdk, tmp_path, harm):
    env = {}
    if harm == "no core":
        own.remove("*rocm_sdk_core*")
    elif harm == "mixed versions":
        own.relabel("rocm_sdk_libraries", "6.4.3")
        (metadata,) = own.site.glob("rocm_sdk_libraries-*/METADATA")
        metadata.write_text("Metadata-Version: 2.1\nName: rocm-sdk-libraries\nVersion: 6.4.3\n")
        record = metadata.with_name("RECORD")
        record.write_text(record.read_text().replace(sdk.report["version"], "6.4.3"))
    elif harm == "deleted file":
        (own.core / "lib/libamd_comgr.so.3").unlink()
    else:
        env["LD_PRELOAD"] = compile_library(tmp_path / "libhsa-runtime64.so.1")
    fix = fixes(own, sdk, **env)[0]
    assert ("--force-reinstall" in fix) == (harm == "deleted file")
    assert fixes(own, sdk, fix, **env) == []
