"""Real installers, fresh environments and small compiled libraries."""

import os
import zipfile
from textwrap import dedent

import pytest

from prodwheels import smoke
from prodwheels.errors import InputError, ProdwheelsError
from prodwheels.index import Index
from prodwheels.smoke.variants import read_wheel, split_variants
from prodwheels.targets import parse_targets
from support.native import compile_library, make_wheel
from support.releasing import OFFLINE, pinned_pair, pretend_gpus, pure_wheel, served
from support.toolchains import cuda_toolchain
from support.tools import need, prodwheels, prodwheels_json, run

LOAD = "import ctypes, os\nctypes.CDLL(os.path.dirname(__file__) + '/{}')\n"
PRELOAD = """import ctypes, importlib.util
folder = importlib.util.find_spec("provider").submodule_search_locations[0]
ctypes.CDLL(folder + "/libamdhip64.so.9")
"""


@pytest.fixture(autouse=True)
def _offline(monkeypatch):
    need("uv")
    for name, value in OFFLINE.items():
        monkeypatch.setenv(name, value)


def smoked(tmp_path, wheels, **options):
    """Every check, by name and, off the host, by target too; and the verdict."""
    settings = {"installers": ["uv"], "work_dir": tmp_path / "wörk [a] dir", **options}
    results = smoke.smoke_wheels(wheels, smoke.SmokeOptions(**settings))
    assert not list(settings["work_dir"].iterdir())
    checks = [check for install in results.installs for check in install.checks]
    named = {c.name if c.target == "cpu" else (c.name, c.target): c for c in checks}
    return named, smoke.judge(results)


def failed(checks):
    return {name for name, check in checks.items() if check.status == "failed"}


def statuses(verdict):
    return {result.target: result.status for result in verdict.targets}


def gpu_set(tmp_path, preload=PRELOAD, flags=()):
    """`app` links a GPU runtime that `provider` ships."""
    runtime = compile_library(tmp_path / "host/libamdhip64.so.9", "int hip(void) { return 1; }")
    library = compile_library(tmp_path / "libapp.so", needs=[runtime], flags=flags)
    app = {"app/__init__.py": preload + LOAD.format("libapp.so"), "app/libapp.so": library}
    provider = {"provider/__init__.py": "", "provider/libamdhip64.so.9": runtime}
    return [
        make_wheel(tmp_path / "set", "app", app, metadata=["Requires-Dist: provider"]),
        make_wheel(tmp_path / "set", "provider", provider),
    ]


def recipe_with(tmp_path, checks):
    folder = tmp_path / "recipes/app"
    (folder / "smoke").mkdir(parents=True)
    (folder / "recipe.toml").write_text('schema = 1\nname = "app"\nsmoke = ["{recipe_dir}/smoke"]')
    (folder / "smoke/test_app.py").write_text("import os, pytest\n" + dedent(checks))
    return {"recipe_dirs": [folder.parent]}


def test_a_good_set_passes_with_both_installers_and_its_gpu_is_not_tested(tmp_path):
    gpu_set(tmp_path)
    arguments = ("smoke", tmp_path / "set", "--targets", "gfx1251", "--work-dir", tmp_path)
    data = prodwheels_json(*arguments, "--results", tmp_path / "results.json")
    (install,) = data["installs"]
    assert {check["status"] for check in install["checks"]} == {"passed"}
    assert {check["name"] for check in install["checks"]} >= {
        *("install/pip", "install/uv", "import/pip/app", "import/uv/app", "gpu-libraries/uv"),
        *("host/read-only", "host/old-toolkit", "host/separate-roots"),
        "host/reversed-import-order",
    }
    assert [(t["target"], t["status"]) for t in data["targets"]] == [
        ("cpu", "passed"),
        ("gfx1251", "not tested"),
    ]
    flags = ("--installer=uv", "--require-gpu-pass=gfx1251", f"--baseline={tmp_path}/results.json")
    assert "must pass on a real GPU" in prodwheels(*arguments, *flags, status=1).stdout


def test_a_relative_runpath_alone_loses_to_an_old_toolkit_and_to_separate_roots(tmp_path):
    wheels = gpu_set(tmp_path, "", ["-Wl,--enable-new-dtags,-rpath,$ORIGIN/../provider"])
    checks, verdict = smoked(tmp_path, wheels)
    assert failed(checks) == {"host/old-toolkit", "host/separate-roots"}
    assert "libamdhip64.so.9" in checks["host/old-toolkit"].reason
    assert not verdict.passed


def test_a_gpu_library_from_the_machine_is_a_failure(tmp_path):
    checks, _ = smoked(tmp_path, gpu_set(tmp_path, "", [f"-Wl,-rpath,{tmp_path}/host"]))
    assert checks["import/uv/app"].status == "passed"
    assert f"{tmp_path}/host/libamdhip64.so.9" in checks["gpu-libraries/uv"].reason
    assert checks["host/separate-roots"].status == "not tested"


def test_a_package_that_writes_beside_itself_fails_when_it_cannot(tmp_path):
    source = "import os\nos.path.exists(__file__ + '.x') or open(__file__ + '.x', 'w').close()"
    checks, _ = smoked(tmp_path, [pure_wheel(tmp_path, "app", source)])
    assert failed(checks) == {"host/read-only"}
    assert "PermissionError" in checks["host/read-only"].reason


def test_an_import_that_works_in_one_order_only(tmp_path):
    fussy = "import sys\nassert 'other' not in sys.modules"
    app = pure_wheel(tmp_path, "app", fussy, metadata=["Requires-Dist: other"])
    checks, _ = smoked(tmp_path, [app, pure_wheel(tmp_path, "other")])
    assert failed(checks) == {"host/reversed-import-order"}


@pytest.mark.parametrize(
    ("when", "body", "words"),
    [
        (
            "constructor",
            "*(volatile int *)0 = 1;",
            "crashed (Segmentation fault) during import app",
        ),
        ("constructor", "for (;;) pause();", "hung for 2 s during import app"),
        ("constructor", "exit(0);", "exited with status 0 during import app"),
        ("destructor", "abort();", "crashed (Aborted) at exit"),
        ("destructor", "for (;;) pause();", "hung for 2 s at exit"),
    ],
)
def test_a_crash_or_a_hang_names_the_library(tmp_path, when, body, words):
    source = "#include <stdlib.h>\n#include <unistd.h>\n"
    source += f"__attribute__(({when})) static void fault(void) {{ {body} }}"
    guilty = compile_library(tmp_path / "libguilty.so.1", source)
    innocent = compile_library(
        tmp_path / "libfine.so", needs=[guilty], flags=["-Wl,-rpath,$ORIGIN"]
    )
    files = {f"app/{library.name}": library for library in (guilty, innocent)}
    wheel = make_wheel(tmp_path, "app", {"app/__init__.py": LOAD.format("libfine.so"), **files})
    checks, _ = smoked(tmp_path, [wheel], timeout=2 if "pause" in body else 300)
    assert checks["import/uv/app"].reason.startswith(f"{words}, in libguilty.so.1")


def test_a_set_that_does_not_install_fails_for_every_target(tmp_path):
    app, _ = gpu_set(tmp_path)
    checks, verdict = smoked(tmp_path, [app], targets=parse_targets("gfx942"))
    assert "provider" in checks["install/uv"].reason
    assert statuses(verdict) == {"cpu": "failed", "gfx942": "failed"}


def test_checks_go_on_after_one_crashes_and_the_users_pytest_settings_are_ignored(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("PYTEST_ADDOPTS", "-k test_right")
    monkeypatch.setenv("SOME_TOKEN", "hunter2-hunter2")
    recipe = recipe_with(
        tmp_path,
        """
        def test_crash(): os.abort()
        def test_quits(): os._exit(0)
        def test_wrong(): assert os.environ["SOME_TOKEN"] is None
        def test_absent(): pytest.skip("no such feature")
        @pytest.mark.xfail
        def test_hidden(): assert False
        def test_right(): import app
        """,
    )
    checks, verdict = smoked(tmp_path, [pure_wheel(tmp_path, "app")], **recipe)
    own = {name.partition("::test_")[2]: c.status for name, c in checks.items() if "::" in name}
    assert own == {
        **dict.fromkeys(("crash", "quits", "wrong"), "failed"),
        **dict.fromkeys(("absent", "hidden"), "not tested"),
        "right": "passed",
    }
    assert checks["app/test_app.py::test_absent"].reason == "no such feature"
    assert "hunter2" not in verdict.model_dump_json()


@pytest.mark.parametrize(
    "checks",
    [
        "def test_one(): pytest.skip('no')",
        "pytest.skip('no', allow_module_level=True)",
        "import missing_module",
        "def test_one(): pytest.exit('enough', returncode=0)\ndef test_two(): assert False",
        "",
    ],
)
def test_a_recipe_cannot_pass_without_running_a_check(tmp_path, checks):
    _, verdict = smoked(tmp_path, [pure_wheel(tmp_path, "app")], **recipe_with(tmp_path, checks))
    assert not verdict.passed


def test_gpu_checks_run_once_on_each_kind_of_gpu_that_the_machine_lists(tmp_path, monkeypatch):
    if os.path.exists("/dev/kfd"):
        pytest.skip("the driver's real GPUs would come before the stand-in's")
    programs = pretend_gpus(tmp_path / "bin", "offload-arch", "gfx1100", "gfx942", "gfx950")
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")
    recipe = recipe_with(
        tmp_path,
        """
        @pytest.mark.gpu
        def test_kernel(gpu_target):
            assert (gpu_target, os.environ["ROCR_VISIBLE_DEVICES"]) == ("gfx942", "1")
        @pytest.mark.gpu("cuda")
        def test_other_vendor(): assert False
        """,
    )
    targets = parse_targets("gfx90a,gfx942:xnack+,gfx950")
    _, verdict = smoked(tmp_path, gpu_set(tmp_path), targets=targets, **recipe)
    expected = {"cpu": "passed", "gfx90a": "not tested", "gfx942": "passed", "gfx950": "failed"}
    assert statuses(verdict) == expected


def test_this_machines_gpu_is_tested_even_if_the_wheels_have_no_code_for_it(tmp_path, monkeypatch):
    if os.path.exists("/dev/kfd"):
        pytest.skip("the driver's real GPUs would come before the stand-in's")
    programs = pretend_gpus(tmp_path / "bin", "offload-arch", "gfx1100")
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")
    monkeypatch.setenv("ROCM_BOOTSTRAP_FORCE_GFX_ARCH", "gfx942")  # No proof of a GPU.
    recipe = recipe_with(tmp_path, "@pytest.mark.gpu\ndef test_kernel(): assert False")
    _, verdict = smoked(tmp_path, gpu_set(tmp_path), **recipe)
    assert statuses(verdict) == {"cpu": "passed", "gfx1100": "failed"}


def test_a_recipe_that_matches_no_wheel_is_refused(tmp_path):
    recipe = recipe_with(tmp_path, "def test_one(): pass")
    with pytest.raises(InputError, match="no wheel belongs to the recipe 'app'"):
        smoked(tmp_path, [pure_wheel(tmp_path, "other")], recipes=["app"], **recipe)


def test_each_variant_gets_its_own_providers_and_dependents(tmp_path):
    def wheel(name, version, *requires):
        return pure_wheel(tmp_path, name, "", version, [f"Requires-Dist: {r}" for r in requires])

    rocm = [wheel("app", "1+rocm7", "sdk==7"), wheel("sdk", "7"), wheel("ext", "1+rocm7", "app")]
    cuda = [
        wheel("app", "1+cu130", "cudart"),
        wheel("cudart", "13"),
        wheel("ext", "1+cu130", "app"),
    ]
    cpu = [wheel("app", "1+cpu")]
    variants = split_variants([*map(read_wheel, sorted([*rocm, *cuda, *cpu]))], (), deep=False)
    found = {frozenset(wheel.path for wheel in variant.wheels.values()) for variant in variants}
    assert found == set(map(frozenset, (rocm, cuda, cpu)))


def test_the_packages_to_import_are_read_from_the_wheel(tmp_path):
    members = (
        *("plain/__init__.py", "plain/inner/__init__.py", "space/part/__init__.py", "single.py"),
        *("fast.cpython-311-x86_64-linux-gnu.so", "libhelper.so", "_private/__init__.py"),
        *("app-1.0.data/platlib/moved/__init__.py", "app-1.0.data/scripts/tool.py", "a-b.py"),
    )
    wheel = read_wheel(make_wheel(tmp_path, "app", dict.fromkeys(members, "")))
    assert wheel.packages == ("fast", "moved", "plain", "single", "space.part")


def test_an_index_with_a_password_is_tested_at_its_newest_release(tmp_path):
    index = Index(tmp_path / "index")
    for version in ("1+cpu", "2+cpu", "3+cpu"):
        index.add(pinned_pair(tmp_path, version))
    index.roll_back()
    with served(index.path, login="user:s3cret/word") as (url, _):
        private = url.replace("//", "//user:s3cret%2Fword@") + "/simple"
        result = prodwheels("smoke", private, "--work-dir", tmp_path)
        refused = prodwheels("smoke", f"{private}/wrong", "--work-dir", tmp_path, status=2)
        wrong = prodwheels(
            "smoke", private.replace("s3cret", "x"), "--work-dir", tmp_path, status=2
        )
    assert "app 2+cpu on cpu: passed" in result.stdout
    assert "cannot read" in refused.stderr
    assert "Credentials" not in wrong.stderr  # unearth's own warning.
    assert "s3cret" not in result.stdout + result.stderr + refused.stderr


def test_an_index_whose_certificate_only_pip_trusts(tmp_path, monkeypatch):
    Index(tmp_path / "index").add([pure_wheel(tmp_path, "app")])
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):  # These would beat pip's own setting.
        monkeypatch.delenv(name, raising=False)
    request = "req -x509 -newkey rsa:2048 -nodes -keyout own.key -out own.crt -subj /CN=own"
    run(need("openssl"), *request.split(), "-addext", "subjectAltName=IP:127.0.0.1", cwd=tmp_path)
    with served(tmp_path / "index", certificate=tmp_path / "own.crt") as (url, _):
        words = ("smoke", f"{url}/simple", "--installer", "pip", "--work-dir", tmp_path)
        assert "PIP_CERT" in prodwheels(*words, status=2).stderr
        monkeypatch.setenv("PIP_CERT", str(tmp_path / "own.crt"))
        assert "app 1.0 on cpu: passed" in prodwheels(*words).stdout


def test_a_wheel_that_differs_from_its_hash_in_the_index_is_refused(tmp_path):
    wheel = pure_wheel(tmp_path, "app")
    Index(tmp_path / "index").add([wheel])
    with zipfile.ZipFile(tmp_path / "index/files" / wheel.name, "a") as archive:
        archive.comment = b"changed"
    options = smoke.SmokeOptions(work_dir=tmp_path)
    with pytest.raises(ProdwheelsError, match="does not have the hash"):
        smoke.smoke_index((tmp_path / "index/simple").as_uri() + "/", ["App"], options)


def test_a_cuda_wheel_with_a_static_runtime_is_not_taken_for_a_cpu_wheel(tmp_path):
    (tmp_path / "k.cu").write_text("__global__ void k() {}")
    nvcc = cuda_toolchain(tmp_path).compiler
    run(nvcc, "-arch=sm_90", "-shared", "-Xcompiler=-fPIC", "-o", "libk.so", "k.cu", cwd=tmp_path)
    files = {"app/__init__.py": LOAD.format("libk.so"), "app/libk.so": tmp_path / "libk.so"}
    wheel = make_wheel(tmp_path, "app", files)
    _, verdict = smoked(tmp_path, [wheel], targets=parse_targets("sm_90"))
    assert statuses(verdict) == {"cpu": "passed", "sm_90": "not tested"}
