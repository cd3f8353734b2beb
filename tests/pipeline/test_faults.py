"""A build meets a broken machine: a clear error, no partial wheel, and a rerun finishes."""

import os
import signal
import socket
import sys
import zipfile

import pytest

from support.building import Sample
from support.tools import need, prodwheels, run


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    return Sample(tmp_path_factory.mktemp("faults")).write()


def whole_wheels(folder):
    """The names in a folder, each of which must be a sound archive."""
    paths = sorted(folder.iterdir()) if folder.exists() else []
    for path in paths:
        with zipfile.ZipFile(path) as archive:
            assert archive.testzip() is None
    return [path.name.rsplit("-", 3)[0] for path in paths]


def test_a_kill_in_each_stage_leaves_no_wheel_and_the_last_run_finishes(tmp_path):
    sample = Sample(tmp_path).write()
    for stage in ("venv", "source", "compile sample", "evidence", "repair sample", "check"):
        with sample.start() as tool:
            assert any(line.endswith(f"{stage} ...\n") for line in tool.stderr), stage
            tool.send_signal(signal.SIGKILL)
        assert whole_wheels(sample.out) in ([], ["sample-2.0+cpu"] * (stage == "check"))
    sample.build()
    assert whole_wheels(sample.out) == ["sample-2.0+cpu"]


def test_a_kill_while_a_file_is_written_leaves_nothing(tmp_path):
    script = """if True:
        import os, pathlib, sys
        from prodwheels.files import atomic_write
        with atomic_write(pathlib.Path(sys.argv[1])) as file:
            file.write(bytes(1 << 20))
            os.kill(os.getpid(), 9)"""
    run(sys.executable, "-c", script, tmp_path / "a.whl", status=-signal.SIGKILL)
    assert os.listdir(tmp_path) == []


def test_two_builds_share_an_output_folder_and_a_work_folder(sample):
    with sample.start() as first, sample.start("--version-suffix", "+other") as second:
        said = first.stderr.read() + second.stderr.read()
    assert (first.returncode, second.returncode) == (0, 0), said
    assert "waiting for another build" in said
    assert whole_wheels(sample.out) == ["sample-2.0+cpu", "sample-2.0+other"]


def test_a_full_disk_is_named_and_a_rerun_finishes(sample, tmp_path):
    private = (need("unshare"), "--map-root-user", "--mount")
    if run(*private, "mount", "-t", "tmpfs", "none", tmp_path, status=None).returncode:
        pytest.skip("this kernel does not let us mount a small file system")
    script = """
        out=$1; shift
        mount -t tmpfs -o size=64k none "$out"
        head -c 64k /dev/zero >"$out/filler"
        "$@" --output-dir "$out" >&2 || echo "status $?"
        rm "$out/filler"
        echo "left: $(ls -A "$out")"
        "$@" --output-dir "$out" >&2
        ls -A "$out" | cut -d- -f1"""
    result = run(*private, "sh", "-ec", script, "-", tmp_path, *sample.command, env=sample.env)
    assert result.stdout == "status 1\nleft: \nsample\n"
    assert "No space left on device\nhint: Free some disk space" in result.stderr


def test_an_unreachable_index_is_named_without_its_password(tmp_path):
    sample, secret = Sample(tmp_path).write(), "hunter2-hunter2"
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        index = f"http://user:{secret}@127.0.0.1:{unheard.getsockname()[1]}/simple"
        env = {"PIP_INDEX_URL": index, "PIP_CONFIG_FILE": os.devnull, "PIP_RETRIES": "0"}
        env |= {"PIP_EXTRA_INDEX_URL": "", "PIP_FIND_LINKS": ""}
        result = sample.build("--index-url", index, "--json", env=env, status=1)
    assert "index" in result.stderr.partition("hint:")[2]
    assert "127.0.0.1" in (sample.step / "build.log").read_text()
    assert secret not in result.stdout + result.stderr + written_under(tmp_path)
    assert whole_wheels(sample.out) == []


def test_credentials_in_the_environment_reach_no_log_or_lock(sample):
    secret, lock = "hunter2-hunter2", sample.folder / "build.lock"
    env = {"CMAKE_API_TOKEN": secret, "CMAKE_MIRROR": f"https://user:{secret}@example.org/"}
    cmake = sample.project / "CMakeLists.txt"
    cmake.write_text(cmake.read_text() + 'message("with $ENV{CMAKE_API_TOKEN} $ENV{CMAKE_MIRROR}")')
    built = sample.build("--write-lock", lock, "--json", env=env)
    planned = prodwheels("plan", sample.folder / "recipe", "--targets", "cpu", env=env)
    log = (sample.step / "build.log").read_text()
    assert "with **** https://****@example.org/" in log
    assert "CMAKE_MIRROR" in planned.stdout
    assert secret not in built.stdout + built.stderr + planned.stdout + lock.read_text() + log


@pytest.mark.parametrize(
    ("flags", "env", "named"),
    [
        (["--python", "python0"], {}, "there is no interpreter python0"),
        ([], {"CC": "no-such-cc"}, "no-such-cc"),
    ],
)
def test_a_missing_program_is_named(sample, flags, env, named):
    result = sample.build(*flags, env=env, status=None)
    assert result.returncode in (1, 2)
    assert named in result.stderr.partition("error:")[2]
    assert "Traceback" not in result.stderr


def written_under(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return "".join(path.read_text(errors="replace") for path in files)
