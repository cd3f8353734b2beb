"""What is inferred from a project's own files."""

import io
import tarfile
import zipfile

import pytest

from prodwheels.errors import InputError
from prodwheels.recipe import load_recipe
from prodwheels.source import read_checkout
from support.planning import write_files

STATIC = '[project]\nname = "Fast_Ops"\nversion = "1.2"\n'
TORCH = "from torch.utils.cpp_extension import CUDAExtension\n"
MESON = '[build-system]\nrequires = ["meson-python"]\nbuild-backend = "mesonpy"\n'


@pytest.fixture
def infer(tmp_path):
    return lambda files: load_recipe(str(write_files(tmp_path / "folder", files)))


def settings(recipe, backend):
    (rule,) = (rule for rule in recipe.build if backend in (rule.when.backend or ()))
    return {**rule.default_env, **rule.cmake, **dict.fromkeys(rule.config_settings, "")}


@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": STATIC},
        {"setup.py": "import setuptools\nV = '1.2'\nsetuptools.setup(name='fast.ops', version=V)"},
        {"setup.py": "setup(name=name())", "PKG-INFO": "Name: fast-ops\nVersion: 1.2+cu118\n"},
        {
            "setup.py": "",
            "setup.cfg": "[metadata]\nname = fast_ops\nversion = attr: ops.__version__",
            "src/ops/__init__.py": "__version__: str = '1.2'",
        },
        {"setup.py": "setup(name='fast_ops', version=read())", "version.txt": "1.2\n"},
        {"setup.py": "setup(name='fast_ops')", "fast_ops/__init__.py": '__version__ = "1.2"'},
        {
            "pyproject.toml": MESON,
            "meson.build": "project('fast-ops', 'c', meson_version: '>=1.1', version: '1.2')",
        },
    ],
)
def test_name_and_version(infer, tmp_path, files):
    recipe = infer(files)
    assert (recipe.name, read_checkout(recipe, tmp_path / "folder").version) == ("fast-ops", "1.2")


def test_no_script_of_the_project_is_run(infer, tmp_path):
    recipe = infer({"setup.py": f"open({str(tmp_path / 'ran')!r}, 'w')"})
    assert (recipe.name, read_checkout(recipe, tmp_path / "folder").version) == ("folder", "0")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("files", "backends", "kernels"),
    [
        ({"a.c": ""}, "cpu", False),
        ({"examples/k.cu": "", "CMakeLists.txt": "# CUDA, one day\nproject(ship C)"}, "cpu", False),
        ({"src/k.cu": ""}, "cuda cpu", True),
        ({"src/k.hip": ""}, "rocm cpu", True),
        ({"a.cpp": "#include <hip/hip_runtime.h>\n__global__ void k() {}"}, "rocm cpu", True),
        ({"CMakeLists.txt": "find_package(CUDAToolkit)"}, "cuda cpu", False),
        ({"CMakeLists.txt": "enable_language(CUDA)\nenable_language(HIP)"}, "cuda rocm cpu", True),
        ({"setup.py": TORCH, "k.cu": ""}, "cuda rocm cpu", True),
    ],
)
def test_vendors_and_kernels(infer, files, backends, kernels):
    recipe = infer({"pyproject.toml": STATIC, **files})
    assert (" ".join(recipe.backends), recipe.kernels) == (backends, kernels)


@pytest.mark.parametrize("name", ["work", "."])
def test_a_work_folder_in_the_project_changes_nothing(tmp_path, name):
    write_files(tmp_path, {"pyproject.toml": STATIC, "CMakeLists.txt": "find_package(CUDAToolkit)"})
    work = tmp_path / name
    before = load_recipe(str(tmp_path), work_dir=work)
    header = "#include <hip/hip_runtime.h>\n__global__ void k();"
    files = {"cuda-0/include/k.h": header, "_against/k.h": header, "cuda-release/pyvenv.cfg": ""}
    write_files(work, files)
    (work / "cuda-0/lib64").symlink_to("lib")
    assert load_recipe(str(tmp_path), work_dir=work) == before
    assert load_recipe(str(tmp_path), work_dir=tmp_path / "elsewhere").kernels


@pytest.mark.parametrize(
    ("files", "depends"),
    [
        ({"setup.py": TORCH}, ("torch",)),
        ({"pyproject.toml": '[build-system]\nrequires = ["Torch>=2"]'}, ("torch",)),
        ({"setup.py": "", "CMakeLists.txt": "find_package(Torch REQUIRED)"}, ("torch",)),
        ({"setup.py": "# import torch\nsetup(install_requires=['torch'])"}, ()),
        ({"setup.py": "import torchgen"}, ()),
    ],
)
def test_torch_is_found_whether_declared_or_not(infer, files, depends):
    assert infer(files).depends == depends


def test_only_known_or_listed_modules_are_installed_for_a_setup_script(infer):
    script = "import os, yaml, helper, einops, stranger\ntry:\n  import Cython\nexcept: pass\n"
    files = {"setup.py": script, "helper.py": "import numpy", "requirements.txt": "einops>=0.7"}
    assert set(infer(files).build[0].requires) == {"PyYAML", "Cython", "numpy", "einops>=0.7"}


def test_switches_are_set_as_the_script_spells_them(infer):
    script = """
build = os.getenv("OPS_FORCE_BUILD", "FALSE") == "TRUE"
cuda = os.environ.get("OPS_WITH_CUDA", "yes") == "yes"
hip = "USE_ROCM" in os.environ
skip = os.getenv("OPS_SKIP_BUILD_CUDA")
home = os.getenv("HOME")
"""
    recipe = infer({"setup.py": script, "pyproject.toml": '[project]\nname = "ops"'})
    assert recipe.build[0].default_env["OPS_FORCE_BUILD"] == "TRUE"
    assert settings(recipe, "cuda") == {"OPS_WITH_CUDA": "yes"}
    assert settings(recipe, "rocm") == {"OPS_WITH_CUDA": "no", "USE_ROCM": "1"}
    assert settings(recipe, "cpu") == {"OPS_WITH_CUDA": "no"}
    assert "OPS_SKIP_BUILD_CUDA" in recipe.inherit_env
    assert "HOME" not in recipe.inherit_env


def test_cmake_options_turn_one_vendor_on(infer):
    options = ("GGML_CUDA", "GGML_HIP", "GGML_CUDA_FORCE_MMQ", "NO_CUDA")
    text = "".join(f'option({name} "" OFF)\n' for name in options)
    recipe = infer({"pyproject.toml": STATIC, "vendor/CMakeLists.txt": text})
    assert settings(recipe, "rocm") == {"GGML_CUDA": "OFF", "GGML_HIP": "ON"}


def test_meson_options_turn_one_vendor_on(infer):
    text = "option('cuda', type: 'feature')\noption('with-hip', type: 'boolean', value: false)"
    recipe = infer({"pyproject.toml": MESON, "meson.options": text})
    assert [*settings(recipe, "rocm")] == [
        "setup-args=-Dcuda=disabled",
        "setup-args=-Dwith-hip=true",
    ]


def test_what_earlier_builds_left_is_no_input(infer):
    left = ["out/CMakeCache.txt", "out/k.cu", "env/pyvenv.cfg", "dist/a.whl", "a.egg-info/PKG-INFO"]
    left += ["build/lib.linux/a.py", "a/_C.cpython-311-x86_64-linux-gnu.so"]
    kept = ["setup.py", "build/flags.cmake", "a/libvendor.so"]
    recipe = infer(dict.fromkeys((*left, *kept), ""))
    assert recipe.backends == ("cpu",)
    assert set(recipe.source.ignore) == {
        *("out", "env", "dist", "a.egg-info", "build/lib.linux"),
        "a/_C.cpython-311-x86_64-linux-gnu.so",
    }


def test_a_project_that_reaches_into_its_repository_brings_that_along(tmp_path):
    files = {".git/HEAD": "", "py/setup.py": "sources = ['../core.c']", "alone/setup.py": ""}
    write_files(tmp_path, files)
    source = load_recipe(str(tmp_path / "py")).source
    assert (source.path, source.project_dirs) == (str(tmp_path), ("py",))
    assert load_recipe(str(tmp_path / "alone")).source.path == str(tmp_path / "alone")


def test_the_table_is_laid_over_what_was_inferred(infer):
    table = """
[tool.prodwheels]
backends = ["cuda"]
test-command = "pytest -k 'not slow'"
test-requires = "numpy"
[[tool.prodwheels.build]]
env.LEVEL = "3"
"""
    recipe = infer({"pyproject.toml": STATIC + table, "setup.py": TORCH, "k.cu": ""})
    assert (recipe.name, recipe.backends, recipe.depends) == ("fast-ops", ("cuda",), ("torch",))
    assert (recipe.test_command, recipe.test_requires) == (("pytest", "-k", "not slow"), ("numpy",))
    assert (recipe.build[0].requires, recipe.build[-1].env) == (("ninja",), {"LEVEL": "3"})


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ("[tool.prodwheels]\nbakends = []", r"(?s)pyproject\.toml:5.*backends"),
        ("[tool.prodwheels]\ntest-command = 'pytest \"a'", r"pyproject\.toml:5.*test-command"),
        ("[tool]\nprodwheels = 1", "is not a table"),
    ],
)
def test_a_mistake_in_the_table_is_placed(infer, table, said):
    with pytest.raises(InputError) as raised:
        infer({"pyproject.toml": STATIC + table})
    assert raised.match(said)


def test_a_folder_above_the_project_names_it(infer):
    with pytest.raises(InputError, match="has no recipe") as raised:
        infer({"python/setup.py": ""})
    assert "folder/python?" in raised.value.hint


def pack(path, files):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, text in files.items():
                archive.writestr(name, text)
        return str(path)
    with tarfile.open(path, "w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return str(path)


@pytest.mark.parametrize("name", ["a.tar.gz", "a.zip"])
def test_an_sdist_is_read_anew_when_its_content_changes(tmp_path, name):
    for project in ("one", "two"):
        sdist = pack(tmp_path / name, {"a-1/setup.py": f"setup(name='{project}')"})
        assert load_recipe(sdist, work_dir=tmp_path / "work").name == project


@pytest.mark.parametrize("name", ["a.tar.gz", "a.zip"])
@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"a/setup.py": "", "../../escaped": ""}, "outside"),
        ({"a/README": ""}, "is not an sdist"),
        (None, "cannot unpack"),
    ],
)
def test_a_bad_sdist_leaves_nothing(tmp_path, name, files, said):
    sdist = tmp_path / name
    pack(sdist, files or {"a/setup.py": ""})
    if files is None:
        sdist.write_bytes(sdist.read_bytes()[:40])
    with pytest.raises(InputError, match=said):
        load_recipe(str(sdist), work_dir=tmp_path / "work")
    assert not [*tmp_path.rglob("setup.py"), *tmp_path.rglob("escaped")]
