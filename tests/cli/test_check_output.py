"""What `check` prints: one entry for each cause, in a bounded space, and nothing lost."""

import io
import re

import pytest
from rich.console import Console

from prodwheels.check import CheckReport, Cover, Coverage, Finding
from prodwheels.check.model import CODES
from prodwheels.cli.check import render
from prodwheels.wheelset.demangle import demangled
from prodwheels.wheelset.findings import bulleted, group_findings
from support.native import compile_library, make_wheel
from support.tools import prodwheels, prodwheels_json

WHEEL = "app-1.0-cp311-cp311-manylinux_2_28_x86_64.whl"
FIX = "Add the wheel that ships it, or graft it. If every user's system has it, then allow it."


def absent(library, files, severity="error", code="missing-library"):
    cause = f"{library} is in no wheel of the set"
    return [
        Finding(code, severity, WHEEL, f"app/m{n}.so", f"m{n}.so needs {library}", FIX, cause)
        for n in range(files)
    ]


def printed(findings, coverage=(), verbose=False, terminal=True):
    file = io.StringIO()
    console = Console(
        file=file, width=80, force_terminal=terminal, color_system=None, soft_wrap=True
    )
    render(CheckReport((WHEEL,), tuple(findings), tuple(coverage)), console, verbose)
    return file.getvalue()


def rows(text):
    return sum(-(-len(line) // 80) or 1 for line in text.splitlines())


def large_coverage():
    targets = [f"sm_{number}" for number in range(75, 130, 5)]
    return [
        Coverage(
            WHEEL,
            f"app/lib/libkernels_{row}.so",
            {t: Cover("none" if t == targets[row % 20 // 2] else "full", (t,)) for t in targets},
        )
        for row in range(40)
    ]


def test_one_cause_is_one_entry_and_the_worst_comes_first():
    findings = [*absent("libw.so", 9, "warning"), *absent("liba.so", 1), *absent("libb.so", 5)]
    entries = group_findings([*findings, *absent("libb.so", 2, "warning")])
    assert [(entry.severity, entry.text, len(entry.places)) for entry in entries] == [
        ("error", "libb.so is in no wheel of the set", 5),
        ("error", "m0.so needs liba.so", 1),
        ("warning", "libw.so is in no wheel of the set", 9),
        ("warning", "libb.so is in no wheel of the set", 2),
    ]
    assert bulleted(absent("libb.so", 5)).splitlines() == [
        "* missing-library: 5 files in app, such as m0.so: libb.so is in no wheel of the set",
        f"  Fix: {FIX}",
    ]
    assert printed(findings).endswith("1 wheel, 2 errors (6 places), 1 warning (9 places)\n")


def test_without_a_cause_only_equal_messages_are_one_entry():
    findings = [
        Finding("exec-stack", "error", WHEEL, file, message, f"Relink {file}.")
        for file, message in (("a.so", "one"), ("b.so", "one"), ("c.so", "other"))
    ]
    both, lone = group_findings(findings)
    assert (len(both.places), both.fix) == (2, "For a.so: Relink a.so.")
    assert lone.line == findings[2].line


@pytest.mark.parametrize("terminal", [True, False])
@pytest.mark.parametrize("codes", [1, 8, len(CODES)])
def test_hundreds_of_warnings_fit_and_every_code_is_counted(codes, terminal):
    findings = [
        finding
        for code in CODES[:codes]
        for number in range(30)
        for finding in absent(f"libplugin{number}.so.1", 3, "warning", code)
    ]
    text = printed(findings, large_coverage(), terminal=terminal)
    assert rows(text) <= 40
    for code in CODES[:codes]:
        counts = re.findall(rf"^warning {code}: (?:(\d+) (?:more )?causes)?", text, re.MULTILINE)
        assert sum(int(count or 1) for count in counts) == 30
    assert "--verbose" in text
    assert "GPU code in 40 files\n  sm_125: yes\n  sm_75: NO in libkernels_0.so" in text


def test_many_errors_fit_and_are_all_named():
    libraries = [f"libsystem{number}.so.1" for number in range(70)]
    findings = [finding for n, name in enumerate(libraries) for finding in absent(name, n + 1)]
    text = printed([*findings, *absent("libw.so", 2, "warning")])
    assert rows(text) <= 80
    assert text.startswith("error missing-library: 70 files in app")
    assert all(name in text for name in (*libraries, "libw.so"))


def test_verbose_has_everything_and_a_small_report_is_not_shortened():
    findings = [finding for n in range(40) for finding in absent(f"lib{n}.so", 3, "warning")]
    text = printed(findings, large_coverage(), verbose=True, terminal=False)
    assert all(f"{WHEEL}: {f.file}\n    {f.message}\n" in text for f in findings)
    assert all(row.file in text for row in large_coverage())
    assert "--verbose" not in text + printed(absent("liba.so", 1))


def test_only_symbols_are_demangled():
    string = "_ZN3c105ErrorC1ENSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
    assert demangled([f"it needs {string}, _Z1fv@V_1 and _Zombie.", "app/_Z1fv.so"]) == [
        "it needs c10::Error::Error(std::__cxx11::string), f()@V_1 and _Zombie.",
        "app/_Z1fv.so",
    ]
    assert demangled([string], 20) == ["c10::Error::Error..."]


def test_the_command_demangles_and_json_keeps_each_place(tmp_path):
    source = "int _ZN2at4onesEl(void); int go(void) { return _ZN2at4onesEl(); }"
    files = {f"app/{name}": compile_library(tmp_path / name, source) for name in ("a.so", "b.so")}
    wheel = make_wheel(tmp_path, "app", {"app/__init__.py": "", **files})
    text = prodwheels("check", wheel, "--strict", status=1).stdout
    assert text.count("at::ones(long)") == 1
    assert "2 files in app" in text
    assert "app/b.so" in prodwheels("check", wheel, "--strict", "--verbose", status=1).stdout
    findings = prodwheels_json("check", wheel, "--strict", status=1)["findings"]
    assert [f["file"] for f in findings if "_ZN2at4onesEl" in f["message"]] == list(files)
