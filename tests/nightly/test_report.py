"""The night's report groups findings as `check` does."""

from pathlib import Path

from prodwheels.check import Finding
from prodwheels.nightly.record import Night, Stage
from prodwheels.nightly.report import write_reports


def test_one_cause_is_one_entry_with_every_place_at_hand(tmp_path):
    cause = "_Z4onesl is <undefined>"
    errors = tuple(
        Finding(
            "missing-symbol", "error", "app-1.whl", f"m{n}.so", f"m{n}: {cause}", "Link.", cause
        )
        for n in range(30)
    )
    warning = Finding("builder-path", "warning", "app-1.whl", "m0.so", "it looks in /b", "Repair.")
    night = Night.model_validate_json((Path(__file__).parent / "format-1/night.json").read_text())
    failed = Stage(name="check", status="failed", problems=tuple(error.line for error in errors))
    changes = {
        "stages": (night.stages[0], failed, *night.stages[2:]),
        "findings": (warning, *errors),
        "new_findings": errors[-1:],
    }
    write_reports(night.model_copy(update=changes), [], tmp_path)

    markdown = (tmp_path / "summary.md").read_text()
    assert markdown.count("missing-symbol") == 1
    assert "30 files in app, such as m0.so: ones(long) is <undefined> `\n  - Fix: " in markdown
    assert markdown.index("missing-symbol") < markdown.index("it looks in /b")

    html = (tmp_path / "report.html").read_text()
    assert html.count("<small>missing-symbol</small>") == 1
    assert all(f"m{n}: ones(long) is &lt;undefined&gt;" in html for n in range(30))
    assert html.count('class="tag new"') == 2  # The entry, and the one place that is new.
