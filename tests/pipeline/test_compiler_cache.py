"""Compiler caches and remote compiles, with real servers on loopback."""

import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

from support.toolchains import cuda_toolchain, rocm_toolchain
from support.tools import need, prodwheels_json, run


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def serving(port, *command, stderr=None):
    words = [str(word) for word in command]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=stderr) as server:
        try:
            for _ in range(600):
                assert server.poll() is None
                with socket.socket() as client:
                    if client.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            yield
        finally:
            server.terminate()


def build(folder, targets, *flags, env=None):
    """Build the canary in a folder of its own, with a local cache of its own."""
    return prodwheels_json(
        *("build", "--targets", targets, *flags),
        *("--work-dir", folder / "work", "--output-dir", folder / "out"),
        env={"CCACHE_DIR": folder / "ccache", **(env or {})},
    )


def test_a_new_folder_compiles_nothing_against_a_warm_redis(tmp_path):
    need("ccache")
    rocm_toolchain()
    cuda_toolchain(tmp_path)
    port = free_port()
    redis = (need("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", "")
    flags = ("--cache-url", f"redis://127.0.0.1:{port}")
    with serving(port, *redis):
        cold = build(tmp_path / "first", "gfx90a,sm_90", *flags)
        canaries = shutil.ignore_patterns("prodwheels_canary-*")
        shutil.copytree(tmp_path / "first/out", tmp_path / "sdk", ignore=canaries)  # Slow to make.
        warm = build(tmp_path / "second", "gfx90a,sm_90", *flags, "--with", tmp_path / "sdk")
    # For each vendor, one C file and one file of device code.
    assert cold["cache"] == {"hits": 0, "misses": 4}
    assert warm["cache"] == {"hits": 4, "misses": 0}
    key = (tmp_path / "second/work/rocm-release/toolchain.key").read_text()
    assert {"hipcc", "clang", "ld.lld", "ocml.bc"} <= set(key.split())


def test_misses_are_compiled_by_distcc(tmp_path):
    need("ccache")
    port, log = free_port(), tmp_path / "distccd.log"
    distccd = (need("distccd"), "--daemon", "--no-detach", "--listen", "127.0.0.1")
    distccd += ("--allow", "127.0.0.1", "--port", port, "--log-level", "info", "--log-stderr")
    with log.open("w") as stderr, serving(port, *distccd, stderr=stderr):
        env = {"DISTCC_FALLBACK": "0", "DISTCC_DIR": tmp_path}
        result = build(tmp_path, "cpu", "--distcc", f"127.0.0.1:{port}", env=env)
    assert result["cache"] == {"hits": 0, "misses": 2}
    assert log.read_text().count("COMPILE_OK") == 2


def test_sccache_serves_a_clean_rebuild(tmp_path):
    sccache = need("sccache")
    env = {"SCCACHE_DIR": tmp_path / "sccache", "SCCACHE_SERVER_PORT": free_port()}
    try:
        cold = build(tmp_path, "cpu", "--use-sccache", env=env)
        warm = build(tmp_path, "cpu", "--use-sccache", "--clean", env=env)
    finally:
        run(sccache, "--stop-server", env=env, status=None)
    assert cold["cache"] == {"hits": 0, "misses": 2}
    assert warm["cache"] == {"hits": 2, "misses": 0}
