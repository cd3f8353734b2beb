"""The fault that this project exists to prevent, from a ROCm prefix to an import.

A package gains a dependency on librocprofiler-sdk.so.1, which needs a library that nobody has
listed anywhere. The same commands, with no list edited, must give wheels that import.
"""

import shutil

from support.native import make_wheel
from support.repairing import adder, evaluate, extension
from support.tools import fresh_venv, pip_install, prodwheels

UNLISTED = "libnobody-listed.so.3"


def release(folder, prefix, *needs):
    """Build the package against the prefix, and make the set of wheels."""
    builder_path = [f"-Wl,-rpath,{prefix}/lib:{folder}/build"]
    core = adder(folder / "build/libcore.so", 1, *needs, flags=builder_path)
    module = extension(folder / "build", "_C", core, flags=builder_path)
    files = {
        "minitorch/__init__.py": "from ._C import value\n",
        f"minitorch/{module.name}": module,
        "minitorch/lib/libcore.so": core,
    }
    built, wheels = make_wheel(folder, "minitorch", files), folder / "wheels"
    prodwheels("sdk", "--prefix", prefix, "--sdk-version", "7.1.0", "--output-dir", wheels)
    prodwheels("repair", built, "--with", wheels, "--output-dir", wheels)
    shutil.rmtree(folder / "build")
    return wheels


def test_a_new_dependency_needs_no_list_edited(tmp_path):
    prefix = tmp_path / "rocm"
    hip = adder(prefix / "lib/libamdhip64.so.7", 10)
    yesterday = release(tmp_path / "yesterday", prefix, hip)

    unlisted = adder(prefix / "lib" / UNLISTED, 1000)
    profiler = adder(prefix / "lib/librocprofiler-sdk.so.1", 100, unlisted)
    today = release(tmp_path / "today", prefix, hip, profiler)
    shutil.rmtree(prefix)

    older = tmp_path / "older"
    adder(older / "librocprofiler-sdk.so.1", 500, adder(older / UNLISTED, 5000))
    python = fresh_venv(tmp_path / "venv")
    pip_install(python, "--no-index", "--find-links", today, "minitorch")
    for env in ({}, {"LD_LIBRARY_PATH": older}):
        value, mapped = evaluate([], "import minitorch; result = minitorch.value()", env, python)
        assert value == 1111
        for name in (profiler.name, UNLISTED):
            (path,) = (path for path in mapped if path.name == name)
            assert path.is_relative_to(tmp_path / "venv")
            assert any(part.startswith("_rocm_sdk_") for part in path.parts)

    prodwheels("check", today)
    # With yesterday's SDK, the fault is caught before any user meets it.
    stale = [*yesterday.glob("rocm*.whl"), *today.glob("minitorch*.whl")]
    assert "librocprofiler-sdk.so.1" in prodwheels("check", *stale, status=1).stdout
