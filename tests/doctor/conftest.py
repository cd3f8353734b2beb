import io
import json
import os
import shutil
from contextlib import redirect_stdout
from unittest import mock

import pip
import pytest

from prodwheels.cli import build_parser
from prodwheels.cli.output import Output
from support.native import compile_library, make_wheel
from support.tools import fresh_venv, need, run

IMPORT = "import ctypes, os; ctypes.CDLL(os.path.dirname(__file__) + '/libapp.so')"
TO_RUNTIME = "-Wl,--enable-new-dtags,-rpath,$ORIGIN/../gpu_runtime"


class Site:
    def __init__(self, folder):
        self.folder, self.python = folder, fresh_venv(folder / "venv")
        self.packages = next((folder / "venv").glob("lib/*/site-packages"))
        (self.packages / "pip").symlink_to(pip.__path__[0])  # Installing it takes seconds.
        shutil.unpack_archive(make_wheel(folder, "pip", {}), self.packages, "zip")

    def offer(self, name, files, **options):
        """Put a wheel in the folder that the others were installed from."""
        return make_wheel(self.folder / "wheels", name, files, **options)

    def install(self, name, files, **options):
        wheel = self.offer(name, files, **options)
        run(need("uv"), "pip", "install", "--no-deps", "--no-cache", "-p", self.python, wheel)
        return wheel

    def install_stack(self, runtime_source="", flags=(TO_RUNTIME,), runtime_version="1.0"):
        runtime = compile_library(self.folder / "libgpu.so.1", runtime_source)
        app = compile_library(self.folder / "libapp.so", needs=[runtime], flags=flags)
        self.install("rocm-runtime", {"gpu_runtime/libgpu.so.1": runtime}, version=runtime_version)
        self.install_app(app, ["Requires-Dist: rocm-runtime==1.0"])

    def install_app(self, library, metadata=(), name="libapp.so"):
        files = {"app/__init__.py": IMPORT.replace("libapp.so", name), f"app/{name}": library}
        self.install("app", files, metadata=metadata)

    def no_kernels(self, target, status):
        return self.doctor("app", "--targets", target, status=status).get("no-kernels")

    def doctor(self, *arguments, status=0, env=None):
        """The last module's problems by code, from the command line's JSON."""
        words = ["doctor", "--python", str(self.python), *map(str, arguments), "--json"]
        changes = {name: str(value) for name, value in (env or {}).items()}
        printed = io.StringIO()
        with mock.patch.dict(os.environ, changes), redirect_stdout(printed):
            args = build_parser(["doctor"]).parse_args(words)
            assert status in (args.run(args, Output(json=True)), None), printed.getvalue()
        report = json.loads(printed.getvalue())
        module = report["modules"][-1]
        self.modules = [one["module"] for one in report["modules"]]
        self.libraries = {library["name"]: library for library in module["libraries"]}
        return {problem["code"]: problem for problem in module["problems"]}

    def after(self, fix, *arguments, env=None):
        """The problems that are left once a shell has run the fix, just as it was given."""
        env = {"PIP_NO_INDEX": 1, **(env or {})}
        left = run("bash", "-c", f"{{ {fix}; }} >&2 && env -0", env=env).stdout
        variables = dict(line.split("=", 1) for line in left.split("\0") if line)
        with mock.patch.dict(os.environ, variables, clear=True):
            return self.doctor(*arguments, status=None)


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)
