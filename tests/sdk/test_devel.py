"""The devel root, which is assembled on first use."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from sdk.kit import HIPBLAS, Sdk, program, write
from support.tools import pip_install, run

ROOT = "from rocm_sdk._devel import get_devel_root\nresult = get_devel_root()"
NOBODY = 65534

# Forked, so that all eight are released within microseconds of each other.
TOGETHER = """
import multiprocessing, shutil
from rocm_sdk._devel import get_devel_root
context = multiprocessing.get_context("fork")
def use(barrier):
    barrier.wait()
    root = get_devel_root()
    first = root.stat().st_ino
    for name in ("include/rocblas/rocblas.h", "lib/libhipblas.so", "bin/hipconfig"):
        (root / name).read_bytes()
    barrier.wait(60)
    assert root.stat().st_ino == first, "it was replaced while in use"
def use_or_release(barrier):
    try:
        use(barrier)
    except BaseException:
        barrier.abort()
        raise
result = []
for _ in range(20):
    barrier = context.Barrier(8)
    users = [context.Process(target=use_or_release, args=[barrier]) for _ in range(8)]
    for user in users:
        user.start()
    for user in users:
        user.join()
    result += [user.exitcode for user in users]
    shutil.rmtree(get_devel_root())
"""


def listing(root):
    return sorted(str(path.relative_to(root)) for path in root.rglob("*"))


def uninstall(environment, *names):
    run(sys.executable, "-m", "pip", "--python", environment.python, "uninstall", "-y", *names)


def test_a_program_builds_and_runs_against_the_root(own, tmp_path):
    root = Path(own.evaluate(ROOT))
    source = """
#include <hip/hip_runtime.h>
#include <rocblas/rocblas.h>
#include <stdio.h>
int hipblas(void), amdhip64(void);
int main(void) { printf("%d", hipblas() + 0 * amdhip64()); }
"""
    flags = (f"-I{root}/include", f"-L{root}/lib", f"-Wl,-rpath,{root}/lib")
    program(tmp_path / "user", source, *flags, "-lhipblas", "-lamdhip64")
    assert run(tmp_path / "user").stdout == str(HIPBLAS)
    assert (root / "lib/libamdhip64.so").samefile(own.core / "lib/libamdhip64.so.7")
    assert (root / "llvm/bin/clang++").is_file()
    # CMake's files work out the prefix from their own real path.
    assert (root / "lib/cmake/hip/hip-config.cmake").resolve().is_relative_to(root)


def test_rocshmems_device_bitcode_is_under_the_printed_root(own, prefix):
    root = Path(own.rocm_sdk("path", "--root").stdout.strip())
    for name in ("librocshmem.a", "librocshmem_device_gfx90a.bc", "librocshmem_device_gfx942.bc"):
        assert (root / "lib" / name).read_bytes() == (prefix / "lib" / name).read_bytes()


def test_the_root_is_a_prefix_that_makes_the_same_libraries_again(own, sdk, tmp_path):
    again = Sdk.make(own.evaluate(ROOT), tmp_path / "again")
    assert again.report["libraries"] == sdk.report["libraries"]
    # rccl opens rocm_smi64 through a forwarding library.
    code = "rocm_sdk.preload_libraries('rccl')\nresult = rocm_sdk._ALL_CDLLS['rccl'].opened()"
    assert again.install(tmp_path / "other", "rocm[libraries]").evaluate(code) == 1


def test_torch_finds_the_root_as_a_package(own):
    own.rocm_sdk("init")
    code = "from importlib.util import find_spec; result = find_spec('_rocm_sdk_devel').origin"
    assert own.evaluate(code) == f"{own.devel}/__init__.py"


def test_eight_processes_first_use_it_together_twenty_times(own):
    assert own.evaluate(TOGETHER) == [0] * 160
    assert list(own.site.glob(".*")) == []


def test_a_whole_root_is_left_alone_even_after_a_move(own, tmp_path):
    own.evaluate(ROOT)
    moved = type(own)(own.root.rename(tmp_path / "moved"))
    write(moved.devel, {"mine": ""})
    assert moved.evaluate(ROOT) == str(moved.devel)
    assert (moved.devel / "mine").exists()


@pytest.mark.parametrize(
    "damage",
    [
        "rm -r _rocm_sdk_devel",
        "rm -r _rocm_sdk_devel/include",
        "rm _rocm_sdk_devel/lib/libamdhip64.so",
        "rm _rocm_sdk_devel/bin/hipconfig _rocm_sdk_devel/.assembled",
        "rm -r _rocm_sdk_devel && ln -s gone _rocm_sdk_devel",
    ],
)
def test_a_damaged_root_is_assembled_again(own, damage):
    own.evaluate(ROOT)
    whole, site = listing(own.devel), sorted(os.listdir(own.site))
    run("sh", "-c", damage, cwd=own.site)
    own.evaluate(ROOT)
    assert (listing(own.devel), sorted(os.listdir(own.site))) == (whole, site)


def test_a_process_killed_halfway_leaves_no_root_and_no_lock(own):
    code = f"""
import itertools, os, sys
links = itertools.count()
def die_at_the_tenth_link(event, arguments):
    if event == "os.symlink" and next(links) == 9:
        os.kill(os.getpid(), 9)
sys.addaudithook(die_at_the_tenth_link)
{ROOT}
"""
    run(own.python, "-Ic", code, status=-9)
    assert not own.devel.exists()
    own.evaluate(ROOT)
    assert (own.devel / "include/rocblas/rocblas.h").is_file()
    assert list(own.site.glob(".*")) == []


def test_a_damaged_devel_wheel_is_explained(own):
    write(own.site, {"rocm_sdk_devel/links.json": '{"format": 1, "li'})
    said = own.rocm_sdk("init", status=1).stderr
    assert said.startswith("error: ")
    assert "pip install --force-reinstall" in said


def test_a_devel_wheel_of_another_version_is_refused(own, sdk):
    own.relabel("rocm_sdk_devel", "6.4.3")
    assert f"rocm-sdk-devel=={sdk.report['version']}" in own.rocm_sdk("init", status=1).stderr


def test_the_root_follows_pip_and_goes_with_the_wheel(own, sdk):
    kernels = own.devel / "lib/rocblas/library/TensileLibrary_gfx942.dat"
    own.evaluate(ROOT)
    uninstall(own, "rocm-sdk-device-gfx942")
    own.evaluate(ROOT)
    assert not os.path.lexists(kernels)
    pip_install(own.python, "--no-index", "--no-deps", sdk.wheel("rocm-sdk-device-gfx942"))
    own.evaluate(ROOT)
    assert kernels.is_file()

    core = listing(own.core)
    uninstall(own, "rocm-sdk-devel")
    assert not own.devel.exists()
    assert listing(own.core) == core


@pytest.fixture
def read_only(installed):
    """Outside pytest's own folder, which no other user may enter."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        environment = installed.copy(folder / "venv")
        (folder / "home").mkdir()
        (folder / "home").chmod(0o777)
        folder.chmod(0o755)
        run("chmod", "-R", "a+rX,a-w", environment.root)
        yield environment


def as_a_user(code):
    """Root ignores modes. The imports come first, since Python itself may be in root's home."""
    drop = f"os.getuid() or (os.setgroups([]), os.setgid({NOBODY}), os.setuid({NOBODY}))"
    return f"from rocm_sdk._devel import get_devel_root\n{drop}\n{code}"


@pytest.mark.parametrize(("xdg", "cache"), [("", ".cache"), ("{home}/xdg", "xdg")])
def test_read_only_site_packages_falls_back_to_the_users_cache(read_only, xdg, cache):
    home = read_only.root.parent / "home"
    env = {"HOME": home, "XDG_CACHE_HOME": xdg.format(home=home)}
    root = Path(read_only.evaluate(as_a_user(ROOT), **env))
    assert root.is_relative_to(home / cache / "rocm_sdk")
    assert run(root / "bin/rocminfo").stdout == "11\n"
    assert not read_only.devel.exists()
    shutil.rmtree(root / "include")
    assert read_only.evaluate(as_a_user(ROOT), **env) == str(root)
    assert (root / "include/rocblas/rocblas.h").is_file()


def test_a_root_that_the_owner_assembled_serves_a_read_only_user(read_only):
    run("chmod", "-R", "u+w", read_only.root)
    read_only.evaluate(f"os.umask(0o022)\n{ROOT}")
    run("chmod", "-R", "a-w", read_only.root)
    home = read_only.root.parent / "home"
    assert read_only.evaluate(as_a_user(ROOT), XDG_CACHE_HOME=home) == str(read_only.devel)
    assert listing(home) == []


def test_with_nowhere_to_write_the_error_says_what_to_do(read_only):
    code = as_a_user("result = raised(get_devel_root)")
    error = read_only.evaluate(code, XDG_CACHE_HOME=read_only.root)
    assert error.startswith("PermissionError: ")
    assert "XDG_CACHE_HOME" in error
