"""Runs a recipe's pytest checks, and records each outcome as soon as it is known."""

from collections.abc import Generator
from typing import Any

import pytest


class Plugin:
    """Gives checks the marker `gpu` and the fixture `gpu_target`."""

    def __init__(self, job: dict[str, Any], recorder: Any) -> None:
        self._job = job
        self._recorder = recorder
        self._reports: list[pytest.TestReport] = []

    @pytest.fixture
    def gpu_target(self) -> str | None:
        """The first device's processor, such as gfx942 or sm_90, in a check marked `gpu`."""
        target: str | None = self._job["gpu"]
        return target

    def pytest_configure(self, config: pytest.Config) -> None:
        config.addinivalue_line("markers", "gpu(*backends): needs a GPU, of one of these vendors")

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        backend = self._job["backend"]
        on_host, on_gpu = [], []
        for item in items:
            markers = list(item.iter_markers("gpu"))
            if not markers:
                on_host.append(item)
            elif backend != "cpu" and all(backend in (m.args or [backend]) for m in markers):
                on_gpu.append(item)
        if not items:
            self._recorder.record("error", reason="pytest found no check to run")
        chosen = on_gpu if self._job["gpu"] else on_host
        items[:] = [item for item in chosen if item.nodeid not in self._job["done"]]
        self._recorder.record(
            "collected",
            to_run=[item.nodeid for item in items],
            on_gpu=[item.nodeid for item in on_gpu],
        )

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._record(f"{report.nodeid}::collection", [report], 0)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self._reports = []
        self._recorder.begin(item.nodeid)
        result = yield
        seconds = sum(report.duration for report in self._reports)
        self._record(item.nodeid, self._reports, seconds)
        self._recorder.begin("pytest")
        return result

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)

    def _record(self, name: str, reports: list[Any], seconds: float) -> None:
        status, reason = "passed", ""
        if failed := next((report for report in reports if report.failed), None):
            crash = getattr(failed.longrepr, "reprcrash", None)
            text = failed.longreprtext
            summary = crash.message if crash else text.rstrip().rpartition("\n")[2]
            status, reason = "failed", f"{summary.partition(chr(10))[0]}\n{text}"
        elif skipped := next((report for report in reports if report.skipped), None):
            expected = getattr(skipped, "wasxfail", None)
            why = skipped.longrepr[2] if expected is None else f"expected to fail: {expected}"
            status, reason = "not tested", why.removeprefix("Skipped: ")
        self._recorder.record("result", name=name, status=status, reason=reason, seconds=seconds)


def run_checks(job: dict[str, Any], recorder: Any) -> None:
    recorder.begin("collection")
    arguments = [
        *("--rootdir", job["folder"], "--confcutdir", job["folder"], "-c", "/dev/null"),
        *("-p", "no:cacheprovider", "-p", "no:faulthandler", "--basetemp", job["temp"]),
        # What native code prints as it dies must reach us, not a capture file.
        *("--capture=sys", "--tb=short", "--quiet", "--strict-markers"),
        "--continue-on-collection-errors",
    ]
    status = pytest.main([*arguments, *job["paths"]], plugins=[Plugin(job, recorder)])
    codes = pytest.ExitCode
    if status not in (codes.OK, codes.TESTS_FAILED, codes.NO_TESTS_COLLECTED):
        recorder.record("error", reason=f"pytest stopped early, with exit status {int(status)}")
