import pytest

from prodwheels.check import check_wheels
from prodwheels.targets import parse_targets
from support.native import make_wheel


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

    def run(wheels, *expected, targets="", **options):
        report = check_wheels(wheels, targets=parse_targets(targets) if targets else (), **options)
        found = sorted({f"{finding.severity} {finding.code}" for finding in report.findings})
        assert found == sorted(expected), report.findings
        assert report.ok == all(name.startswith("warning") for name in expected)
        assert all(finding.message and finding.fix for finding in report.findings)
        return report

    return run
