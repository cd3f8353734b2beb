"""Extension modules against their wheel's Python tag, and against NumPy."""

import sys

import pytest

from support.native import compile_library, make_wheel

HERE = f"cp3{sys.version_info.minor}"
PLATFORM = "linux_x86_64"
INIT = "from . import _C"
COMPLAINT = "module compiled against ABI version 0x%x but this version of numpy is 0x%x"


def module(folder, *calls, strings=()):
    source = "".join(f"void {name}();" for name in calls)
    source += "".join(f'const char *s{n} = "{text}";' for n, text in enumerate(strings))
    source += f"void PyInit__C(void) {{ {''.join(f'{name}();' for name in calls)} }}"
    return compile_library(folder / "_C.so", source, soname="").read_bytes()


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return module(tmp_path_factory.mktemp("plain"), "PyModuleDef_Init")


def built_for(minor):
    return f"_C.cpython-3{minor}-x86_64-linux-gnu.so"


@pytest.mark.parametrize(
    ("tag", "names", "expected"),
    [
        ("cp310-abi3", [built_for(10)], "error"),
        ("py3-none", [built_for(11)], "error"),
        ("cp312-cp312", [built_for(11)], "error"),
        ("cp313-cp313t", [built_for(13)], "error"),
        ("cp312-cp312", [built_for(10), built_for(11)], "error"),
        ("py3-none", [built_for(11), built_for(12)], "warning"),
        ("cp312-cp312", [f"data/{built_for(11)}"], "warning"),
        ("cp312-cp312", [built_for(11), built_for(12)], None),
        ("cp313-cp313t", [built_for("13t")], None),
        ("cp310-abi3", ["_C.abi3.so", built_for("13t")], None),
        ("cp310-abi3", [built_for(10), "_C.py"], None),
        ("py3-none", [f"lib/python3.10/{built_for(10)}"], None),
    ],
)
def test_a_modules_name_against_the_tag(wheel, check, plain, tag, names, expected):
    files = {f"app/{name}": plain if name.endswith(".so") else "" for name in names}
    app = wheel("app", files, tag=f"{tag}-{PLATFORM}")
    for finding in check([app], *([f"{expected} python-tag"] if expected else [])).findings:
        assert finding.file == f"app/{names[0]}"


def test_requires_python_narrows_a_tag(tmp_path, check, plain):
    def app(requires_python):
        files, tag = {f"app/{built_for(12)}": plain}, f"py3-none-{PLATFORM}"
        metadata = [f"Requires-Python: {requires_python}"]
        return make_wheel(tmp_path, "app", files, tag=tag, metadata=metadata)

    check([app(">=3.12.1,<3.13")])
    assert "3.13 and later" in check([app(">=3.12")], "error python-tag").findings[0].message


def test_a_guard_around_the_import_is_no_excuse(wheel, check, plain):
    init = "try:\n    from . import _C\nexcept ImportError:\n    _C = None\n"
    app = wheel("app", {f"app/{built_for(10)}": plain}, init=init, tag=f"cp310-abi3-{PLATFORM}")
    check([app], "error python-tag")


def test_a_library_that_is_only_named_like_a_module(tmp_path, wheel, check):
    library = compile_library(tmp_path / built_for(10), soname="")
    check([wheel("app", [library], tag=f"cp310-abi3-{PLATFORM}")])


@pytest.mark.parametrize(
    ("tag", "symbol", "expected"),
    [
        ("cp311-abi3", "PyType_GetName", None),
        ("cp310-abi3", "PyType_GetName", "warning"),
        ("cp310-abi3", "PyMethod_New", "warning"),
        (f"{HERE}-{HERE}", "PyMethod_New", None),
        ("cp310-abi3", "_PyOnlyIn_SomeOtherPython", "error"),
        (f"{HERE}-{HERE}", "_PyOnlyIn_SomeOtherPython", "error"),
    ],
)
def test_a_modules_symbols_against_the_tag(tmp_path, wheel, check, tag, symbol, expected):
    files = {"app/_C.abi3.so": module(tmp_path, symbol)}
    app = wheel("app", files, init=INIT, tag=f"{tag}-{PLATFORM}")
    for finding in check([app], *([f"{expected} python-tag"] if expected else [])).findings:
        assert symbol in finding.message


def test_a_binding_librarys_own_names_are_not_pythons(tmp_path, wheel, check):
    library = compile_library(tmp_path / "libbind.so", "void PyBind_Start(void) {}")
    source = "void PyBind_Start(void); void PyInit__C(void) { PyBind_Start(); }"
    options = {"needs": [library], "flags": ["-Wl,-rpath,$ORIGIN"], "soname": ""}
    user = compile_library(tmp_path / "_C.abi3.so", source, **options)
    check([wheel("app", [user, library], init=INIT, tag=f"cp310-abi3-{PLATFORM}")])
    check([wheel("app", [user], init=INIT, tag=f"cp310-abi3-{PLATFORM}")], "error missing-library")


@pytest.fixture(scope="module")
def numpy_users(tmp_path_factory):
    """Modules with what NumPy's `import_array` leaves in them, by NumPy's version."""
    calls = ("PyImport_ImportModule", "PyCapsule_GetPointer")
    old = [COMPLAINT, "numpy.core._multiarray_umath"]
    texts = {1: old, 2: [*old, "numpy._core._multiarray_umath"]}
    return {n: module(tmp_path_factory.mktemp("np"), *calls, strings=texts[n]) for n in texts}


@pytest.mark.parametrize(
    ("built_with", "requires", "in_the_set", "expected"),
    [
        (1, ["numpy>=1.21"], "2.1", "error"),
        (1, ["numpy>=1.21"], None, "error"),
        (1, ["numpy>=1.21"], "1.26", "warning"),
        (1, [], "2.1", "warning"),
        (1, ["numpy>=1.21,<2"], None, None),
        (1, ["numpy~=1.21"], "1.26", None),
        (1, ["numpy", "capping"], None, None),
        (2, ["numpy>=1.21"], "2.1", None),
    ],
)
def test_numpy_abi(wheel, check, numpy_users, built_with, requires, in_the_set, expected):
    files = {"app/_C.abi3.so": numpy_users[built_with]}
    wheels = [wheel("app", files, init=INIT, requires=requires, tag=f"cp310-abi3-{PLATFORM}")]
    wheels += [wheel("numpy", version=in_the_set)] if in_the_set else []
    wheels += [wheel("capping", requires=["numpy<2"])] if "capping" in requires else []
    check(wheels, *([f"{expected} numpy-abi"] if expected else []))


@pytest.mark.parametrize(("core", "expected"), [("core", ["error numpy-abi"]), ("_core", [])])
def test_cython_code_that_never_calls_import_array(tmp_path, wheel, check, core, expected):
    strings = [f"numpy.{core}.multiarray failed to import", "%s size changed, may indicate binary"]
    files = {"app/_C.abi3.so": module(tmp_path, "PyImport_ImportModule", strings=strings)}
    tag = f"cp310-abi3-{PLATFORM}"
    check([wheel("app", files, init=INIT, requires=["numpy"], tag=tag)], *expected)


def test_numpy_1_itself_is_no_risk(wheel, check, numpy_users):
    files = {"numpy/_C.abi3.so": numpy_users[1]}
    check([wheel("numpy", files, init=INIT, version="1.26", tag=f"cp310-abi3-{PLATFORM}")])


def test_numpy_2_never_comes_to_an_old_python(wheel, check, numpy_users):
    files = {f"app/{built_for(8)}": numpy_users[1]}
    check([wheel("app", files, init=INIT, requires=["numpy"], tag=f"cp38-cp38-{PLATFORM}")])
