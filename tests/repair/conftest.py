from types import SimpleNamespace

import pytest

from prodwheels.repair import RepairOptions, repair_wheel
from support.native import make_wheel
from support.repairing import adder, extension


@pytest.fixture(scope="package")
def vendor(tmp_path_factory):
    """A provider whose libraries have no search paths, and an extension that needs one of them.

    `_C.value()` is 42 if it reaches libruntime, and through that libbase.
    """
    folder = tmp_path_factory.mktemp("vendor")
    base = adder(folder / "libbase.so.1", 40)
    runtime = adder(folder / "libruntime.so.6", 2, base)
    plugin = adder(folder / "libPlugin.so.2", 1, base)
    files = {f"vendor/lib/{library.name}": library for library in (runtime, base, plugin)}
    return SimpleNamespace(
        base=base,
        runtime=runtime,
        files=files,
        wheel=make_wheel(folder, "vendor-runtime", files, version="6.4"),
        extension=extension(folder, "_C", runtime),
    )


@pytest.fixture
def package(tmp_path, vendor):
    """Makes the wheel `app`, with the vendor's extension, and with more or other files."""

    def make(files=(), **options):
        usual = {
            "app/__init__.py": "from ._C import value\n",
            f"app/{vendor.extension.name}": vendor.extension,
        }
        return make_wheel(tmp_path / "in", "app", {**usual, **dict(files)}, **options)

    return make


@pytest.fixture
def repair(tmp_path):
    def run(wheel, *providers, output="out", **options):
        return repair_wheel(wheel, providers, tmp_path / output, RepairOptions(**options))

    return run
