"""`rocm-sdk`, and the console scripts of ROCm's own programs."""

import json
import signal
from pathlib import Path

import pytest

from sdk.kit import VERSION, Sdk, write
from support.native import compile_library
from support.repairing import adder
from support.tools import run


def problems(environment, *flags, **options):
    """The doctor's, less those about whatever GPU runs the tests."""
    result = environment.rocm_sdk("doctor", "--json", *flags, status=None, **options)
    report = json.loads(result.stdout)
    assert result.returncode == bool(report["problems"])
    return [one for one in report["problems"] if "this machine has" not in one["message"]]


def failures(environment, *flags, **options):
    lines = environment.rocm_sdk("test", *flags, status=1, **options).stdout.splitlines()
    return [line.removeprefix("FAILED").strip() for line in lines if line.startswith("FAILED")]


def test_version_and_targets(installed):
    assert run(installed.root / "bin/rocm-sdk", "version").stdout == f"{VERSION}\n"
    assert run(installed.python, "-Im", "rocm_sdk", "targets").stdout == "gfx90a;gfx942\n"
    dist_info = json.loads((installed.core / "share/therock/dist_info.json").read_text())
    assert dist_info == {"dist_amdgpu_targets": "gfx90a;gfx942"}


def test_path_and_init(own):
    assert own.rocm_sdk("init", "--quiet").stdout == ""
    assert (own.devel / "bin/hipconfig").is_file()
    assert own.rocm_sdk("init").stdout == f"Devel contents expanded to '{own.devel}'\n"
    for flag, folder in (("--root", ""), ("--bin", "/bin"), ("--cmake", "/lib/cmake")):
        assert own.rocm_sdk("path", flag).stdout == f"{own.devel}{folder}\n"


@pytest.mark.parametrize(
    "words", [[], ["path"], ["path", "--root", "--bin"], ["unknown"], ["test", "--timeout", "0"]]
)
def test_bad_usage_exits_with_2(own, words):
    assert "usage: rocm-sdk" in own.rocm_sdk(*words, status=2).stderr


def test_without_devel_path_says_what_to_install_and_test_says_not_tested(own, sdk):
    own.remove("rocm_sdk_devel*", "_rocm_sdk_libraries", "_rocm_profiler")
    result = own.rocm_sdk("path", "--root", status=1)
    assert f"pip install 'rocm[devel]=={sdk.report['version']}'" in result.stderr
    assert result.stdout == ""
    assert own.rocm_sdk("test").stdout.endswith(" passed, 0 failed, 1 not tested\n")


def test_a_sound_install_passes_test_from_any_folder(own, tmp_path):
    write(tmp_path, {"rocm_sdk.py": "raise SystemExit(1)", "json.py": "raise SystemExit(1)"})
    printed = own.rocm_sdk("test", cwd=tmp_path).stdout
    for check in ("hipblas loads alone", "clang++ runs", "hipconfig names the devel root"):
        assert check in printed
    assert printed.endswith(" passed, 0 failed, 0 not tested\n")


def test_test_fails_for_a_foreign_copy_a_missing_file_and_a_mixed_version(own, tmp_path):
    own.remove("_rocm_sdk_libraries", "_rocm_profiler")
    own.relabel("rocm_sdk_device_gfx942", "6.4.3")
    (own.site / "rocm_sdk_devel/files/lib/cmake/hip/hip-config.cmake").unlink()
    other = adder(tmp_path / "libamd_comgr.so.3", 500)
    version, alone, together, cmake = failures(own, env={"LD_PRELOAD": other})
    assert "rocm-sdk-device-gfx942 is 6.4.3" in version
    assert alone.startswith(f"amd_comgr loads alone: {other} was loaded instead")
    assert together.startswith("all libraries load together")
    assert cmake.endswith("hip-config.cmake is missing")


@pytest.mark.parametrize(
    ("does", "said"),
    [
        ("exit(0)", "a library ended the process"),
        ("exit(3)", "exit status 3"),
        ("raise(SIGSEGV)", "Segmentation fault"),
    ],
)
def test_doctor_blames_the_library_whose_constructor_ends_the_process(own, does, said):
    own.remove("_rocm_sdk_libraries", "_rocm_profiler")
    source = "#include <signal.h>\n#include <stdlib.h>\n"
    source += f"__attribute__((constructor)) void start(void) {{ {does}; }}"
    compile_library(own.core / "lib/libhsa-runtime64.so.1", source)
    (problem,) = problems(own)  # Not libamdhip64 too, which only needs it.
    assert problem["message"].startswith(f"hsa-runtime64 does not load: {said}")
    assert "--force-reinstall" in problem["fix"]


def test_doctor_and_test_outlive_a_constructor_that_hangs(own):
    own.remove("_rocm_sdk_libraries", "_rocm_profiler", "rocm_sdk_devel*")
    source = "int pause(void); __attribute__((constructor)) void start(void) { pause(); }"
    compile_library(own.core / "lib/libamd_comgr.so.3", source)
    # On a busy machine, sound libraries may run out of time as well.
    messages = [problem["message"] for problem in problems(own, "--timeout", "0.5")]
    assert "amd_comgr does not load: it did not finish within 0.5 s" in messages
    failed = failures(own, "--timeout", "0.5")
    assert "amd_comgr loads alone: it did not finish within 0.5 s" in failed


def test_doctor_says_which_copy_wins_and_hides_the_home_folder(installed):
    assert problems(installed) == []
    hip = installed.core / "lib/libamdhip64.so.7"
    assert str(hip) in installed.rocm_sdk("doctor", status=None).stdout
    ticket = installed.rocm_sdk(
        "doctor", "--json", env={"HOME": installed.root}, status=None
    ).stdout
    assert json.loads(ticket)["libraries"]["amdhip64"] == f"~/{hip.relative_to(installed.root)}"
    assert str(installed.root) not in ticket


def test_doctor_names_a_mixed_version_and_a_preloaded_build(own, sdk, tmp_path):
    own.relabel("rocm_sdk_libraries", "6.4.3")
    other = adder(tmp_path / "libamdhip64.so.7", 500)
    version, preloaded = problems(own, env={"LD_PRELOAD": other})
    assert version["fix"] == f"pip install rocm-sdk-libraries=={sdk.report['version']}"
    assert str(other) in preloaded["message"]


def test_doctor_names_a_missing_core_once(own):
    own.remove("*rocm_sdk_core*")
    assert [one["message"] for one in problems(own)] == ["rocm-sdk-core is not installed"]


def test_programs_run_from_the_devel_root_but_asking_about_gpus_does_not_assemble_it(own):
    assert own.script("rocminfo").stdout == "11\n"
    assert not own.devel.exists()
    printed = own.script("hipconfig", "--rocmpath", env={"ROCM_PATH": "/opt/rocm-5"}).stdout
    assert printed == f"{own.devel}\n"
    assert own.script("rocprof-sys-run").stdout == "profiling\n"


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_a_linked_program_keeps_its_name_and_finds_the_root_from_its_own_path(
    sdk, tmp_path, installer
):
    own = sdk.install(tmp_path / "my venv", "rocm[devel]", installer=installer)
    (tmp_path / "c++").symlink_to(own.root / "bin/amdclang++")
    for script in (own.root / "bin/amdclang++", tmp_path / "c++"):
        name, real = run(script).stdout.splitlines()
        assert Path(name).name == "amdclang++"
        assert Path(real) == own.devel / "lib/llvm/bin/clang-20"


@pytest.mark.parametrize("absent", ["rocm_sdk_devel", "rocm_sdk_devel/links.json", "rocm_sdk"])
def test_programs_run_from_core_when_there_can_be_no_devel_root(own, absent):
    (own.site / absent).rename(own.root / "removed")
    assert own.script("hipconfig", "--rocmpath").stdout == f"{own.core}\n"


def test_a_program_gets_its_arguments_exit_status_and_usual_signals(own):
    own.script("hipconfig", "sh", "-c", "exit 7", status=7)
    own.script("hipconfig", "sh", "-c", "kill -PIPE $$", status=-signal.SIGPIPE)


def test_a_program_that_is_gone_is_an_error_not_a_traceback(own):
    (own.core / "bin/rocminfo").unlink()
    assert own.script("rocminfo", status=1).stderr.startswith("error: cannot start bin/rocminfo")


@pytest.mark.parametrize(("folder", "status"), [("lib/llvm/lib", 0), ("lib", 1)])
def test_only_the_compilers_libraries_need_not_share_a_process(tmp_path, folder, status):
    aborts_if_second = """#include <stdlib.h>
        __attribute__((constructor)) static void register_options(void) {
          if (getenv("OPTIONS_REGISTERED")) abort();
          setenv("OPTIONS_REGISTERED", "1", 1);
        }"""
    for path in ("lib/libamd_comgr.so.3", f"{folder}/libclang-cpp.so.21"):
        compile_library(tmp_path / "rocm" / path, aborts_if_second)
    made = Sdk.make(tmp_path / "rocm", tmp_path / "wheels", "--no-devel")
    environment = made.install(tmp_path / "venv", "rocm")
    assert "passed      clang-cpp loads alone" in environment.rocm_sdk("test", status=status).stdout
    assert len(problems(environment)) == status
    if not status:
        code = "from rocm_sdk._dist_info import ALL_LIBRARIES as result\n"
        code += "rocm_sdk.preload_libraries(*result)"
        assert list(environment.evaluate(code)) == ["amd_comgr"]


def test_the_profiler_is_a_known_package_even_where_there_is_none(prefix, tmp_path):
    made = Sdk.make(prefix, tmp_path / "wheels", "--only", "amd_comgr", "--no-devel")
    code = "from rocm_sdk._dist_info import ALL_PACKAGES\n"
    code += "result = ALL_PACKAGES['profiler'].has_py_package()"
    assert made.install(tmp_path / "venv", "rocm").evaluate(code) is False
