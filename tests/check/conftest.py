import sys

import pytest

from prodwheels.check import Demands, check_wheels
from prodwheels.targets import parse_targets
from support.native import make_wheel
from support.repairing import adder, install_into
from support.tools import run


@pytest.fixture
def wheel(tmp_path):
    """Makes a wheel of the set. A list of files stands for those files in the package's folder."""

    def make(name, files=(), *, requires=(), extras=(), init="", **options):
        package = name.replace("-", "_")
        if not isinstance(files, dict):
            files = {f"{package}/{path.name}": path for path in files}
        files = {f"{package}/__init__.py": init, **files}
        metadata = [f"Requires-Dist: {line}" for line in requires]
        metadata += [f"Provides-Extra: {extra}" for extra in extras]
        return make_wheel(tmp_path / "set", name, files, metadata=metadata, **options)

    return make


@pytest.fixture
def check():
    """Checks wheels, and asserts exactly which findings there are, as in "error exec-stack"."""

    def judge(wheels, *expected, targets="", strict=False, **options):
        options.setdefault("demands", Demands(strict=strict))
        report = check_wheels(wheels, targets=parse_targets(targets) if targets else (), **options)
        found = sorted({f"{finding.severity} {finding.code}" for finding in report.findings})
        assert found == sorted(expected), report.findings
        assert report.ok == all(name.startswith("warning") for name in expected)
        assert all(finding.message and finding.fix for finding in report.findings)
        return report

    return judge


@pytest.fixture
def imports(tmp_path_factory):
    """Whether a statement, by default `import app`, really works once the wheels are installed."""

    def attempt(wheels, statement="import app"):
        site = install_into(tmp_path_factory.mktemp("env"), *wheels)
        code = f"import sys; sys.path.insert(0, {str(site)!r}); {statement}"
        return run(sys.executable, "-I", "-S", "-c", code, status=None).returncode == 0

    return attempt


@pytest.fixture(scope="session")
def tracer(tmp_path_factory):
    return adder(tmp_path_factory.mktemp("tracer") / "libtracer.so.1", 1)
