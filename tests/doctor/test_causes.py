"""The cause of a failed import is named with its file, and each command that is advised cures."""

import shutil
import sys
import sysconfig

import pytest

from support.native import compile_library
from support.releasing import pure_wheel
from support.tools import need, prodwheels, run

TO_CORE = "-Wl,--enable-new-dtags,-rpath,$ORIGIN/../core"
OTHER_PYTHON = f"cp3{sys.version_info[1] + 1}"
OTHER_SUFFIX = f".cpython-{OTHER_PYTHON[2:]}-x86_64-linux-gnu.so"


def opens(*paths, mode="RTLD_LOCAL"):
    return "import ctypes, os\n" + "".join(
        f"ctypes.CDLL(os.path.join(os.path.dirname(__file__), {path!r}), ctypes.{mode})\n"
        for path in paths
    )


HIDES_THE_ERROR = f"try:\n    exec({opens('libapp.so')!r})\nexcept OSError:\n    pass\n"


def cxx(path, source, *flags):
    path.parent.mkdir(exist_ok=True)
    path.with_suffix(".cpp").write_text(source)
    shared = ("-shared", "-fPIC", f"-Wl,-soname,{path.name}")
    run(need("g++"), *shared, path.with_suffix(".cpp"), "-o", path, *flags)
    return path


def install_pair(site, core, app, init=None, requires="core"):
    site.install("core", {"core/libcore.so": core}, version="2.0")
    files = {"app/__init__.py": init or opens("libapp.so"), "app/libapp.so": app}
    site.install("app", files, metadata=[f"Requires-Dist: {requires}"])


def advises_no_reinstall(problems):
    return not any("--force-reinstall" in problem["fix"] for problem in problems.values())


@pytest.mark.parametrize("abi", [0, 1])
def test_a_cxx_abi_mismatch_names_the_macro_and_both_files(site, abi):
    header = "#include <string>\nnamespace c10 { int fail(const std::string &); }\n"
    definition = header + "int c10::fail(const std::string &) { return 1; }"
    core = cxx(site.folder / "libcore.so", definition, f"-D_GLIBCXX_USE_CXX11_ABI={abi}")
    flags = ("-Wl,--no-as-needed", core, TO_CORE, f"-D_GLIBCXX_USE_CXX11_ABI={1 - abi}")
    app = cxx(site.folder / "libapp.so", header + 'int go() { return c10::fail("x"); }', *flags)
    install_pair(site, core, app)
    problems = site.doctor("app", status=1)
    assert f"-D_GLIBCXX_USE_CXX11_ABI={abi}" in problems["import-raised"]["fix"]
    assert advises_no_reinstall(problems)
    text = prodwheels("doctor", "app", "--python", site.python, status=1).stdout
    assert "app/libapp.so (app 1.0) needs c10::fail(std::" in text
    assert "core/libcore.so (core 2.0) has c10::fail(std::" in text


@pytest.mark.parametrize("pinned", [True, False])
def test_a_library_built_for_another_version_of_its_dependency(site, pinned):
    def versions(folder, type_):
        header = f"namespace at {{ int ones({type_}); }}\n"
        core = cxx(folder / "libcore.so", header + f"int at::ones({type_}) {{ return 1; }}")
        return core, cxx(folder / "libapp.so", header + "int n = at::ones(1);", core, TO_CORE)

    old_core, old_app = versions(site.folder / "old", "int")
    new_core, _ = versions(site.folder / "new", "long")
    # As torchvision does, it hides the loader's error, and fails in other words.
    init = f"{HIDES_THE_ERROR}else:\n    nms = 1\nnms"
    install_pair(site, new_core, old_app, init, "core==1.0" if pinned else "core")
    problems = site.doctor("app", status=1)
    assert "NameError" in problems["import-raised"]["message"]
    assert problems["missing-symbol"]["message"] == (
        "app/libapp.so (app 1.0) needs _ZN2at4onesEi, but core/libcore.so (core 2.0) has "
        "_ZN2at4onesEl: it was built for another version of core"
    )
    site.offer("core", {"core/libcore.so": old_core})
    fix = problems["import-raised"]["fix"]
    if pinned:
        assert site.after(fix, "app") == {}
    else:
        assert fix.startswith("Install the app that was made for core 2.0, or the core that")


def test_a_hidden_failure_is_a_warning_and_a_failed_dlsym_is_nothing(site):
    core = compile_library(site.folder / "libcore.so", "int core_old(void) { return 1; }")
    source = "int core_new(void); int go(void) { return core_new(); }"
    app = compile_library(site.folder / "libapp.so", source, needs=[core], flags=[TO_CORE])
    probe = "import ctypes; hasattr(ctypes.CDLL(__path__[0] + '/../core/libcore.so'), 'absent')\n"
    init = probe + HIDES_THE_ERROR
    install_pair(site, core, app, init)
    (problem,) = site.doctor("app").values()
    assert problem["message"].startswith("the import goes on without app/libapp.so")
    assert "core/libcore.so (core 2.0) lacks it" in problem["message"]


def test_an_old_toolkit_that_breaks_the_import_is_named_and_other_folders_are_kept(site):
    core = compile_library(site.folder / "libcore.so", "int added(void) { return 1; }")
    needed = compile_library(site.folder / "needed/libneeded.so")
    source = "int added(void); int go(void) { return added(); }"
    app = compile_library(site.folder / "libapp.so", source, needs=[needed, core], flags=[TO_CORE])
    install_pair(site, core, app)
    old = compile_library(site.folder / "old toolkit/libcore.so")
    env = {"LD_LIBRARY_PATH": f"{needed.parent}:{old.parent}/"}
    problems = site.doctor("app", status=1, env=env)
    assert problems.keys() == {"import-raised", "shadowed-library"}
    assert problems["shadowed-library"]["message"].startswith(f"{old} is used instead of ")
    assert problems["import-raised"]["fix"] == f"export LD_LIBRARY_PATH={needed.parent}"
    assert site.after(problems["import-raised"]["fix"], "app", env=env) == {}


def test_a_symbol_version_that_the_provider_lacks(site):
    def core(folder, version):
        folder.mkdir()
        (folder / "map").write_text(f"{version} {{ global: f; }};")
        flags = [f"-Wl,--version-script={folder}/map"]
        return compile_library(folder / "libcore.so", "void f(void) {}", flags=flags)

    source, new = "void f(void); void go(void) { f(); }", core(site.folder / "new", "CORE_2")
    app = compile_library(site.folder / "libapp.so", source, needs=[new], flags=[TO_CORE])
    install_pair(site, core(site.folder / "old", "CORE_1"), app)
    assert site.doctor("app", status=1)["missing-symbol"]["message"] == (
        "app/libapp.so (app 1.0) needs CORE_2, which core/libcore.so (core 2.0) lacks"
    )


@pytest.mark.parametrize("tunables", ["", "glibc.malloc.check=0"])
def test_too_much_static_tls(site, tunables):
    source = """__thread char room[8192] __attribute__((tls_model("initial-exec")));
        int next(void) { return ++room[1]; }"""
    # glibc has no tunable for an alignment beyond the thread's own, so only a preload cures that.
    source = source.replace("tls_model", "aligned(4096), tls_model") if tunables else source
    site.install_app(compile_library(site.folder / "libapp.so", source))
    env = {"GLIBC_TUNABLES": tunables}
    problem = site.doctor("app", status=1, env=env)["static-tls"]
    assert problem["message"].startswith("app/libapp.so (app 1.0) needs 8,192 bytes of static TLS")
    assert "-ftls-model" in problem["message"]
    assert problem["fix"].startswith(f"export {'LD_PRELOAD' if tunables else 'GLIBC_TUNABLES'}=")
    assert site.after(problem["fix"], "app", env=env) == {}


@pytest.mark.parametrize(
    ("does", "said"),
    [
        ("__builtin_trap()", "SIGILL, an instruction that this CPU does not have"),
        ("void *volatile p = malloc(8); free(p); free(p)", "glibc found a double free"),
    ],
)
def test_a_crash_in_a_call_names_the_library_and_not_the_last_one_opened(site, does, said):
    source = f"#include <stdlib.h>\nvoid work(void) {{ {does}; }}"
    core = compile_library(site.folder / "libcore.so", source)
    init = opens("../core/libcore.so", "libapp.so")
    init += "ctypes.CDLL(__path__[0] + '/../core/libcore.so').work()"
    install_pair(site, core, compile_library(site.folder / "libapp.so"), init)
    problems = site.doctor("app", status=1)
    assert problems["import-crashed"]["message"].startswith(f"{site.packages}/core/libcore.so ")
    assert said in problems["import-crashed"]["message"]
    assert advises_no_reinstall(problems)


def test_an_object_that_two_libraries_destroy_names_both(site):
    source = """#include <stdlib.h>
        char *table;
        __attribute__((constructor)) static void make(void) { table = malloc(8); }
        __attribute__((destructor)) static void drop(void) { free(table); }"""
    core, app = (compile_library(site.folder / f"lib{n}.so", source) for n in ("core", "app"))
    install_pair(site, core, app, opens("../core/libcore.so", "libapp.so"))
    assert site.doctor("app") == {}
    init = opens("../core/libcore.so", mode="RTLD_GLOBAL") + opens("libapp.so")
    install_pair(site, core, app, init)
    problems = site.doctor("app", status=1)
    assert "double free" in problems["import-crashed"]["message"]
    assert problems["import-crashed"]["fix"] == problems["symbol-clash"]["fix"]
    assert problems["symbol-clash"]["severity"] == "error"
    assert all(w in problems["symbol-clash"]["message"] for w in ("libapp", "libcore", "table"))


def test_a_function_that_an_unrelated_wheel_captures(site):
    source = "static int n; int smi_init(void) { return n = 8; } int count(void) { smi_init(); }"
    smi = compile_library(site.folder / "libsmi.so", source)
    site.install("smi", {"smi/__init__.py": opens("libsmi.so"), "smi/libsmi.so": smi})
    core = compile_library(site.folder / "libcore.so", "int smi_init(void) { return 0; }")
    init = opens("../core/libcore.so", mode="RTLD_GLOBAL") + "import smi"
    install_pair(site, core, compile_library(site.folder / "libapp.so"), init)
    assert site.doctor("smi") == {}
    (problem,) = site.doctor("app").values()
    assert problem["code"] == "symbol-clash"
    assert all(word in problem["message"] for word in ("smi/libsmi.so", "smi_init", "core 2.0"))


def test_two_openmp_runtimes_under_any_names(site):
    name = "libgomp-0a1b2c3d.so.1.0.0"
    site.install_app(compile_library(site.folder / name, "int omp_in_parallel;"), name=name)
    assert site.doctor("app") == {}
    env = {"LD_PRELOAD": compile_library(site.folder / "libgomp.so.1", "int omp_in_parallel;")}
    (problem,) = site.doctor("app", env=env).values()
    assert problem["code"] == "duplicate-library"
    assert f"2 OpenMP runtimes are loaded: {env['LD_PRELOAD']} and app/{name}" in problem["message"]
    assert site.after(problem["fix"], "app", env=env) == {}


@pytest.mark.parametrize("place", ["falsely tagged", "copied in", "PYTHONPATH"])
def test_a_module_for_another_python(site, place):
    module = compile_library(site.folder / "module.so")
    files = {"app/__init__.py": "from ._C import value", f"app/_C{OTHER_SUFFIX}": module}
    env, tag = {}, f"{OTHER_PYTHON}-{OTHER_PYTHON}-linux_x86_64"
    if place == "falsely tagged":
        site.install("app", files)
    else:
        root = site.packages if place == "copied in" else site.folder / "other"
        shutil.unpack_archive(site.offer("app", files, tag=tag), root, "zip")
        env = {"PYTHONPATH": root} if place == "PYTHONPATH" else {}
        env["PIP_FIND_LINKS"] = site.folder / "right"
        pure_wheel(site.folder / "right", "app")
    problems = site.doctor("app", status=1, env=env)
    assert f"app/_C{OTHER_SUFFIX} only for Python 3." in problems["python-tag"]["message"]
    if place == "falsely tagged":
        assert problems["import-raised"]["fix"].startswith("Use Python 3.")
    else:
        assert site.after(problems["import-raised"]["fix"], "app", env=env) == {}


def test_modules_for_many_pythons_are_sound(site):
    module = compile_library(site.folder / "module.so")
    ours = sysconfig.get_config_var("EXT_SUFFIX")
    files = {"app/__init__.py": "", f"app/_C{OTHER_SUFFIX}": module, f"app/_C{ours}": module}
    site.install("app", files)
    assert site.doctor("app") == {}


def test_a_module_for_numpy_1(site):
    site.install("numpy", {"numpy.py": "SIZE = 88"}, version="2.0")
    site.offer("numpy", {"numpy.py": "SIZE = 96"}, version="1.26")
    init = "import numpy\nif numpy.SIZE != 96: raise ValueError('numpy.dtype size changed')"
    module = compile_library(site.folder / "libapp.so")
    site.install("app", {"app/__init__.py": opens("libapp.so") + init, "app/libapp.so": module})
    problem = site.doctor("app", status=1)["numpy-abi"]
    assert problem["message"].startswith("app/libapp.so (app 1.0) was built for NumPy 1")
    assert site.after(problem["fix"], "app") == {}


@pytest.mark.parametrize("harm", ["cut short", "overwritten", "module deleted"])
def test_a_reinstall_is_advised_for_damage_and_cures_it(site, harm):
    core = compile_library(site.folder / "libcore.so", "int f(void) { return 1; }")
    source = "int f(void); int go(void) { return f(); }"
    app = compile_library(site.folder / "libapp.so", source, needs=[core], flags=[TO_CORE])
    install_pair(site, core, app)
    if harm == "module deleted":
        site.install("app", {"app/__init__.py": "from . import part", "app/part.py": ""})
        (site.packages / "app/part.py").unlink()
    elif harm == "overwritten":
        site.install("core-gpu", {"core/libcore.so": compile_library(site.folder / "libcore.so")})
    else:
        (site.packages / "core/libcore.so").write_bytes(core.read_bytes()[:40])
    problems = site.doctor("app", status=1)
    assert problems.keys() == {"import-raised", "damaged-install"}
    message = problems["damaged-install"]["message"]
    assert ("app/part.py" if harm == "module deleted" else "core/libcore.so") in message
    assert ("core-gpu installs the same path" in message) == (harm == "overwritten")
    assert site.after(problems["import-raised"]["fix"], "app") == {}


def test_the_printed_command_works_in_an_environment_without_pip(site):
    site.install_stack()
    (site.packages / "pip").unlink()
    shutil.rmtree(next(site.packages.glob("pip-*.dist-info")))
    (site.packages / "gpu_runtime/libgpu.so.1").unlink()
    text = prodwheels("doctor", "--python", site.python, status=1).stdout
    (fix,) = (line.partition("fix: ")[2] for line in text.splitlines() if "fix: " in line)
    assert site.after(fix) == {}


def test_an_ordinary_exception_blames_no_plugin_and_advises_no_reinstall(site):
    absent = compile_library(site.folder / "libabsent.so.1")
    plugin = compile_library(site.folder / "libplugin.so", needs=[absent])
    site.install("app", {"app/__init__.py": "1 / 0", "app/libplugin.so": plugin})
    problems = site.doctor("app", status=1)
    assert problems.keys() == {"import-raised"}
    assert advises_no_reinstall(problems)
