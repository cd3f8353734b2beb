"""A wheel's Python code may be anything: it must not crash, hang or exhaust `check`."""

import pytest

from prodwheels.check.modules import Modules
from prodwheels.scan import scan_wheel
from support.native import compile_library

OPEN = "import ctypes\nctypes.CDLL('libapp_gone.so')\n"
HUGE = "0x" + "f" * 5000  # Python refuses to write it in decimal.

ODD = {
    "a number in a retry": f"try:\n  x = {HUGE}\nexcept OSError:\n  x = {HUGE}\n",
    "many handlers": f"try:\n  f({'a,' * 3000})\n" + "except A:\n  raise\nexcept B:\n  f()\n" * 500,
    "a name that is bound often": "a = 1\n" * 3000 + "if a: pass\n" * 3000,
    "a large function that calls itself": "def f():\n  ctypes.CDLL(None)\n  f()\n  f()\n"
    + "  a = 1\n" * 2000
    + "f()\n",
    "a long module": f"from {'m' * 100_000} import {'a, ' * 5000}a\n",
    "odd globs": "x = ['libab[z-a].so', 'libab[[.so', 'libab[a--b].so', 'libab[.so']\n",
}


@pytest.mark.parametrize("case", ODD)
def test_the_fault_is_found_beside_odd_code(wheel, check, case):
    wheels = [wheel("app", init=OPEN + ODD[case], tag="py3-none-any")]
    (finding,) = check(wheels, "error missing-library").findings
    assert "libapp_gone.so" in finding.message


def test_a_preload_list_of_numbers_is_unchecked(wheel, check):
    init = f"import rocm_sdk\nrocm_sdk.initialize_process(preload_shortnames=[{HUGE}])"
    check([wheel("app", init=init, tag="py3-none-any")], "warning unchecked")


def test_the_names_that_are_imported_are_bounded(wheel, monkeypatch):
    monkeypatch.setattr("prodwheels.check.modules._MAX_NAME_BYTES", 10_000)
    init = "".join(f"import m{number}.a.b.c\n" for number in range(1000))
    order = Modules(scan_wheel(wheel("app", init=init))).order
    assert "m0.a.b.c" in order
    assert len(order) < 200


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("libcuda.so", []),
        ("libreal.so.1", []),
        ("plugins.sorting", []),
        ("libother.so.1", ["error missing-library"]),
    ],
)
def test_names_that_need_no_file_of_that_name(tmp_path, wheel, check, name, expected):
    files = {"app/libreal-0a1b2c3d.so.1": compile_library(tmp_path / "libreal.so.1")}
    check([wheel("app", files, init=f"import ctypes\nctypes.CDLL({name!r})")], *expected)
