import os
import signal
import subprocess
import sys
import time

import pytest

from prodwheels import process
from prodwheels.process.redact import redactor
from support.tools import REPO, need


def failure(tmp_path, script, env=None):
    with pytest.raises(process.ProcessError) as raised:
        process.run_logged(
            ["sh", "-c", script],
            env=process.own_environment(**(env or {})),
            log=tmp_path / "log",
            what="the build",
            cwd=tmp_path,
        )
    return raised.value


def test_the_first_compiler_error_is_shown_not_the_last_lines(tmp_path):
    (tmp_path / "warns.c").write_text('#warning "error: only a warning"\n')
    (tmp_path / "first.c").write_text("int f(void) { return first_mistake; }\n")
    (tmp_path / "second.c").write_text("int f(void) { return second_mistake; }\n")
    gcc = need("gcc")
    error = failure(
        tmp_path,
        f"{gcc} -c warns.c; {gcc} -fdiagnostics-color=always -c first.c; echo '[2/3] next';"
        f"{gcc} -c second.c; seq 1000 1200; exit 1",
    )
    assert "first.c:1:22: error:" in error.message
    for noise in ("only a warning", "second_mistake", "1200", "\x1b"):
        assert noise not in error.message
    assert str(tmp_path / "log") in error.hint
    assert "1200" in (tmp_path / "log").read_text()


def test_a_link_error_is_found(tmp_path):
    (tmp_path / "main.c").write_text("int absent(void); int main(void) { return absent(); }\n")
    error = failure(tmp_path, f"{need('gcc')} main.c; seq 1000 1200; exit 1")
    assert "undefined reference to `absent'" in error.message


def test_a_cmake_error_keeps_its_explanation(tmp_path):
    (tmp_path / "fail.cmake").write_text('message(FATAL_ERROR "roctracer was not found")\n')
    error = failure(tmp_path, f"{need('cmake')} -P fail.cmake; echo '-- done'; seq 99; exit 1")
    assert "roctracer was not found" in error.message


def test_a_compiler_that_fails_cmakes_first_test_shows_why(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("cmake_minimum_required(VERSION 3.21)\nproject(a C)")
    env = {"CC": str(need("gcc")), "LDFLAGS": "-fuse-ld=absent"}
    error = failure(
        tmp_path, f"{need('cmake')} -G Ninja -DCMAKE_MAKE_PROGRAM={need('ninja')} .", env
    )
    assert "error: unrecognized command-line option" in error.message


def test_a_compiler_that_ninja_cannot_find_is_named(tmp_path):
    (tmp_path / "build.ninja").write_text("rule cxx\n  command = absent-c++ -c\nbuild a.o: cxx\n")
    error = failure(tmp_path, f"optional-tool; {need('ninja')}; seq 99; exit 1")
    assert "absent-c++: " in error.message
    assert "optional-tool" not in error.message


def test_an_unrecognised_failure_shows_the_end_and_the_signal(tmp_path):
    error = failure(tmp_path, "seq 500; kill -KILL $$")
    assert error.message.startswith("the build failed (Killed)")
    assert error.message.endswith("499\n500")


def test_credentials_reach_neither_log_nor_message(tmp_path):
    script = "echo $DEPLOY_TOKEN https://me:hunter2@example.invalid/simple?token=abc123; exit 1"
    error = failure(tmp_path, script, {"DEPLOY_TOKEN": "s3cr3t-value"})
    for text in (error.message, (tmp_path / "log").read_text()):
        assert "example.invalid" in text
        assert not any(secret in text for secret in ("hunter2", "s3cr3t-value", "abc123"))


def test_a_log_is_not_written_through_a_link(tmp_path):
    (tmp_path / "theirs").write_text("notes")
    (tmp_path / "log").symlink_to("theirs")
    failure(tmp_path, "echo output; exit 1 # caf\udce9")
    assert (tmp_path / "theirs").read_text() == "notes"
    assert "output" in (tmp_path / "log").read_text()


def test_a_missing_program_is_named():
    with pytest.raises(process.ProcessError, match="cannot run no-such-program"):
        process.run(["no-such-program"], env=os.environ)


def test_a_timeout_ends_grandchildren_too():
    result = process.run(
        ["sh", "-c", "echo begun; sleep 600 & wait"], env=os.environ, timeout=1, check=False
    )
    assert (result.timed_out, result.stdout) == (True, "begun\n")


def test_a_build_does_not_outlive_a_killed_tool(tmp_path):
    pipe = tmp_path / "held-open-by-the-build"
    os.mkfifo(pipe)
    program = (
        "import os, pathlib, sys; from prodwheels import process; process.run_logged("
        "['sh', '-c', '(echo ready; sleep 600) >\"$0\"', sys.argv[1]],"
        "env=os.environ, log=pathlib.Path(sys.argv[2]), what='')"
    )
    log = tmp_path / "log"
    with (
        subprocess.Popen([sys.executable, "-c", program, pipe, log], cwd=REPO / "src") as tool,
        pipe.open() as held,
    ):
        assert held.readline() == "ready\n"
        while not log.read_text():
            time.sleep(0.01)
        tool.send_signal(signal.SIGKILL)
        assert held.read() == ""


def test_a_user_name_that_is_an_address_hides_its_password_too():
    hide = redactor({})
    assert hide("https://me@example.org:pass@host/a@b") == "https://****@host/a@b"
