"""Where the shim's import goes, for each shape of wheel."""

import ast
import py_compile

import pytest

from prodwheels.errors import InputError
from prodwheels.repair.prologue import with_first_import
from support.native import make_wheel
from support.repairing import adder, contents, evaluate, install_into

NAMESPACE = "__path__ = __import__('pkgutil').extend_path(__path__, __name__)\n"


@pytest.mark.parametrize(
    "source",
    [
        b"",
        b"x = 1",
        b"# only a comment",
        b'"""Doc."""',
        b'"""Doc."""; x = 1\n',
        b'#!/usr/bin/python\n("Doc" \n " more")\n\n@print\nclass A: pass\n',
        b'r"""Doc."""\r\nfrom __future__ import (\r\n  annotations,\r\n)\r\nx = 1\r\n',
        b"from __future__ import annotations; from __future__ import division; import os\n",
        b'"Doc"\rx = 1\r',
        b'"not a docstring".upper()\n',
        b'f"{print}"\n',
        b'\xef\xbb\xbfx = "\xc3\xa9"\n',
        b'# -*- coding: latin-1 -*-\n"\xe9"; x = "\xe9"\n',
        b'"Doc"\nif True:\n    import os\n',
    ],
)
def test_the_import_is_the_first_thing_run_and_nothing_else_changes(source):
    edited = with_first_import(source, "_shim")
    compile(edited, "edited", "exec")
    before, after = ast.parse(source), ast.parse(edited)
    ahead = (ast.get_docstring(before) is not None) + sum(
        getattr(node, "module", "") == "__future__" for node in before.body
    )
    assert ast.unparse(after.body.pop(ahead)) == "import _shim"
    assert ast.dump(after) == ast.dump(before)
    assert with_first_import(edited, "_shim") == edited


def test_syntax_of_a_later_python_is_no_obstacle():
    assert with_first_import(b"lazy import os\ntype A[T = int] = T\n", "_s").startswith(
        b"import _s"
    )


def test_a_broken_init_is_named(vendor, package, repair):
    with pytest.raises(InputError, match=r"app/__init__\.py is not valid Python"):
        repair(package({"app/__init__.py": '"""never closed'}), vendor.wheel)


@pytest.mark.parametrize(
    ("folder", "sources", "module", "hooked"),
    [
        ("", {}, "_C", "_C/__init__.py"),
        ("", {"app.py": "from _C import value"}, "app", "_C/__init__.py"),
        ("space/", {}, "space._C", "space/_C/__init__.py"),
        ("space/app/", {"space/app/__init__.py": ""}, "space.app._C", "space/app/__init__.py"),
        (
            "space/app/",
            {"space/__init__.py": NAMESPACE, "space/app/__init__.py": ""},
            "space.app._C",
            "space/app/__init__.py",
        ),
        (
            "app/deep/",
            {"app/__init__.py": "", "app/deep/__init__.py": "", "pure/__init__.py": ""},
            "app.deep._C",
            "app/__init__.py",
        ),
        (
            "app-1.0.data/platlib/app/",
            {"app-1.0.data/purelib/app/__init__.py": "from ._C import value"},
            "app",
            "app-1.0.data/purelib/app/__init__.py",
        ),
    ],
)
def test_every_shape_imports(tmp_path, vendor, repair, folder, sources, module, hooked):
    wheel = make_wheel(
        tmp_path, "app", {folder + vendor.extension.name: vendor.extension, **sources}
    )
    result = repair(wheel, vendor.wheel)
    assert result.hooked == (hooked,)
    # Under separate roots only the shim can work, not a search path.
    sites = [install_into(tmp_path / "a", result.wheel), install_into(tmp_path / "b", vendor.wheel)]
    code = f"import {module} as m; result = [m.value(), m.__name__]"
    assert evaluate(sites, code)[0] == [42, module]
    assert repair(result.wheel, vendor.wheel, output="again").wheel.read_bytes() == (
        result.wheel.read_bytes()
    )


def test_a_single_module_that_uses_ctypes_is_hooked(tmp_path, vendor, repair):
    source = "import ctypes\nvalue = ctypes.CDLL(__file__[:-6] + 'libapp.so').app\n"
    files = {"app.py": source, "libapp.so": adder(tmp_path / "libapp.so", 1, vendor.runtime)}
    result = repair(make_wheel(tmp_path, "app", files), vendor.wheel)
    sites = [install_into(tmp_path / "a", result.wheel), install_into(tmp_path / "b", vendor.wheel)]
    assert evaluate(sites, "import app; result = app.value()")[0] == 43


def test_a_pure_wheel_gets_its_dlopen_library_and_stays_pure(tmp_path, vendor, repair):
    files = {"app/__init__.py": "import ctypes; value = ctypes.CDLL('libruntime.so.6').runtime"}
    wheel = make_wheel(tmp_path, "app", files, tag="py3-none-any")
    result = repair(wheel, vendor.wheel, dlopen=("runtime",))
    assert result.wheel.name == wheel.name
    site = install_into(tmp_path / "root", result.wheel, vendor.wheel)
    assert evaluate([site], "import app; result = app.value()")[0] == 42


def test_a_wheel_of_libraries_alone_gets_search_paths_and_no_shim(tmp_path, vendor, repair):
    files = {"app/lib/libapp.so": adder(tmp_path / "libapp.so", 1, vendor.runtime)}
    result = repair(make_wheel(tmp_path, "app", files), vendor.wheel)
    assert not [name for name in contents(result.wheel) if name.endswith(".py")]
    site = install_into(tmp_path / "root", result.wheel, vendor.wheel)
    code = f"import ctypes; result = ctypes.CDLL('{site}/app/lib/libapp.so').app()"
    assert evaluate([site], code)[0] == 43


def test_shipped_bytecode_cannot_bypass_the_hook(tmp_path, vendor, package, repair):
    source = tmp_path / "__init__.py"
    source.write_text("from ._C import value\n")
    mode = py_compile.PycInvalidationMode.UNCHECKED_HASH
    compiled = tmp_path / py_compile.compile(source, invalidation_mode=mode)
    member = f"app/__pycache__/{compiled.name}"
    assert member not in contents(repair(package({member: compiled}), vendor.wheel).wheel)
