"""Wheels that need repair, and the means to see what a repaired one really loads."""

import json
import sys
import sysconfig
import zipfile
from pathlib import Path

from installer import install
from installer.destinations import SchemeDictionaryDestination
from installer.sources import WheelFile

from support.native import compile_library
from support.tools import run

EXTENSION_SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")

_EXTENSION = """
#include <Python.h>
int {calls}(void);
static PyObject *value(PyObject *self, PyObject *unused) {{ return PyLong_FromLong({calls}()); }}
static PyMethodDef methods[] = {{{{"value", value, METH_NOARGS}}, {{NULL}}}};
static PyModuleDef module = {{PyModuleDef_HEAD_INIT, "{name}", NULL, 0, methods}};
PyMODINIT_FUNC PyInit_{name}(void) {{ return PyModuleDef_Init(&module); }}
"""

_REPORT = """
import json
mapped = {line.split(None, 5)[5].strip() for line in open("/proc/self/maps") if ".so" in line}
print(json.dumps([result, sorted(mapped)]))
"""


def function_of(library):
    """`libfoo-bar.so.1` exports `foo_bar`."""
    return Path(library).name.partition(".")[0].removeprefix("lib").replace("-", "_")


def adder(path, number, *needs, **options):
    """A library whose one function returns `number` plus the values of those that it needs."""
    calls = [function_of(need) for need in needs]
    source = "".join(f"int {call}(void);" for call in calls)
    total = " + ".join([str(number), *(f"{call}()" for call in calls)])
    source += f"int {function_of(path)}(void) {{ return {total}; }}"
    return compile_library(path, source, needs=needs, **options)


def extension(folder, name, library, flags=()):
    """An extension module whose `value()` calls the library's function."""
    return compile_library(
        Path(folder) / f"{name}{EXTENSION_SUFFIX}",
        _EXTENSION.format(name=name, calls=function_of(library)),
        soname="",
        needs=[library],
        flags=[f"-I{sysconfig.get_path('include')}", *flags],
    )


def install_into(root, *wheels):
    """Install with PyPA's `installer`, which checks RECORD, and return site-packages."""
    site = Path(root) / "lib" / "python3" / "site-packages"
    schemes = {"purelib": site, "platlib": site, "scripts": root / "bin", "data": root}
    destination = SchemeDictionaryDestination(
        {name: str(path) for name, path in schemes.items()}, sys.executable, "posix"
    )
    for wheel in wheels:
        with WheelFile.open(wheel) as source:
            source.validate_record()
            install(source, destination, {})
    return site


def evaluate(sites, code, env=None, python=sys.executable):
    """Run code that sets `result`, with warnings as errors. Returns it and the mapped files."""
    setup = f"import sys; sys.path[:0] = {[str(site) for site in sites]!r}\n"
    isolation = ["-I", "-S"] if sites else ["-I"]
    output = run(python, *isolation, "-W", "error", "-c", setup + code + _REPORT, env=env).stdout
    result, mapped = json.loads(output)
    return result, [Path(path) for path in mapped]


def contents(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def requirements(wheel):
    (text,) = (data for name, data in contents(wheel).items() if name.endswith("/METADATA"))
    lines = text.decode().splitlines()
    return [line.partition(": ")[2] for line in lines if line.startswith("Requires-Dist: ")]
