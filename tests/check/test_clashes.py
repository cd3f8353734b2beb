"""Symbols that two wheels both export."""

import pytest

from support.native import compile_library
from support.tools import need, run

OPEN = "import ctypes\nlib = ctypes.CDLL(__path__[0] + '/{}', ctypes.{})\n"
MEETS = "try:\n  import monitor\nexcept ImportError:\n  pass"
# As a C++ compiler writes it for a static object that owns memory.
OBJECT = """
#include <stdlib.h>
int __cxa_atexit(void (*)(void *), void *, void *);
void *table;
static void destroy(void *unused) { free(table); }
__attribute__((constructor))
static void make(void) { table = malloc(64); __cxa_atexit(destroy, 0, 0); }
"""


@pytest.fixture
def two(tmp_path, wheel):
    """Packages that do not require each other, each with a library made from one source."""

    def make(source, mode="RTLD_GLOBAL", gpu=""):
        one, other = (compile_library(tmp_path / f"lib{n}.so", source) for n in ("smi", "watch"))
        files = {"app/libsmi.so": one, "app/gpu.py": gpu}
        return [
            wheel("app", files, init=OPEN.format(one.name, mode) + "from . import gpu"),
            wheel("monitor", [other], init=OPEN.format(other.name, "RTLD_LOCAL")),
        ]

    return make


@pytest.mark.parametrize("mode", ["RTLD_GLOBAL", "RTLD_LOCAL"])
def test_a_captured_function(two, check, imports, mode):
    wheels = two("static int n; void start() { n = 8; } int count() { start(); return n; }", mode)
    is_captured = mode == "RTLD_GLOBAL"
    report = check(wheels, *["warning symbol-clash"] * is_captured)
    assert all("if monitor is imported after app" in one.message for one in report.findings)
    assert imports(wheels, "import app, monitor; assert monitor.lib.count() == 8") != is_captured


def test_an_object_destroyed_twice(two, check, imports):
    apart = two(OBJECT)
    check(apart, "warning symbol-clash")
    assert imports(apart)
    together = two(OBJECT, gpu=MEETS)
    check(together, "error symbol-clash")
    assert not imports(together)


def test_a_shared_variable_that_nothing_destroys(two, check, imports):
    wheels = two("int level = 1;", gpu=MEETS)
    check(wheels, "warning symbol-clash")
    assert imports(wheels)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [([], ["warning exported-runtime"]), (["-Wl,--exclude-libs,ALL"], [])],
)
def test_a_static_cxx_runtime(tmp_path, wheel, check, flags, expected):
    (tmp_path / "a.cc").write_text(
        "namespace std { struct locale { static const locale &classic(); }; }\n"
        "const void *f() { return &std::locale::classic(); }"
    )
    command = ("-shared", "-fPIC", "-static-libstdc++", "a.cc", "-o", "libaddon.so", *flags)
    run(need("g++"), *command, cwd=tmp_path)
    report = check([wheel("addon", [tmp_path / "libaddon.so"])], *expected)
    assert all("--exclude-libs" in finding.fix for finding in report.findings)
