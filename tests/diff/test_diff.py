import json

import pytest

from prodwheels.diff import compare, load_summary, summarize
from prodwheels.errors import InputError
from support.gpu_code import hip_bundle, hip_library
from support.native import compile_library, make_wheel
from support.tools import prodwheels, prodwheels_json


def nightly(folder, version, tracer, targets, flags, files):
    helper = compile_library(folder / "libaaa.so.1")
    tracer = compile_library(folder / tracer, needs=[helper] if "sdk" in tracer else [])
    library = hip_library(
        folder / "libtorch_cpu.so",
        hip_bundle(*targets),
        source=f'const char *flags = "{flags}";',
        needs=[tracer],
    )
    make_wheel(
        folder / "set", "torch", {"torch/libtorch_cpu.so": library, **files}, version=version
    )
    make_wheel(folder / "set", "core", {f"core/{tracer.name}": tracer}, version=version)
    return folder / "set"


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    root = tmp_path_factory.mktemp("diff")
    return (
        nightly(
            root / "a",
            "1",
            "libroctracer64.so.4",
            ("gfx90a", "gfx1030"),
            "-DUSE_KINETO",
            {"torch/old.py": ""},
        ),
        nightly(
            root / "b",
            "2",
            "librocprofiler-sdk.so.1",
            ("gfx90a",),
            "",
            {"torch/new.bin": bytes(9000)},
        ),
    )


def test_the_new_dependency_is_the_first_line(sets):
    lines = prodwheels("diff", *sets).stdout.splitlines()
    assert lines[0] == "new: librocprofiler-sdk.so.1, needed by libtorch_cpu.so (torch)"
    assert "  new: torch/new.bin (+9.0 kB)" in lines


def test_everything_gained_and_lost(sets):
    changes = compare(*map(load_summary, sets)).changes
    assert {(c.kind, c.change, c.name) for c in changes if c.change != "changed"} == {
        ("dependency", "gained", "librocprofiler-sdk.so.1"),
        ("dependency", "gained", "libaaa.so.1"),
        ("dependency", "lost", "libroctracer64.so.4"),
        ("feature", "lost", "kineto"),
        ("target", "lost", "gfx1030"),
        ("library", "gained", "core/librocprofiler-sdk.so.1"),
        ("library", "lost", "core/libroctracer64.so.4"),
        ("file", "gained", "core/librocprofiler-sdk.so.1"),
        ("file", "lost", "core/libroctracer64.so.4"),
        ("file", "gained", "torch/new.bin"),
        ("file", "lost", "torch/old.py"),
    }


def test_a_saved_summary_stands_for_its_wheels(sets, tmp_path):
    old, new = sets
    saved = tmp_path / "good.json"
    assert prodwheels("diff", old, old, "--save", saved).stdout == "no differences\n"
    expected = json.loads(json.dumps(compare(load_summary(old), load_summary(new)).to_json()))
    assert prodwheels_json("diff", saved, new) == {"schema": 1, **expected}


def test_variants_are_compared_with_their_like(tmp_path):
    def variants(version, *locals_):
        return summarize(
            [
                make_wheel(tmp_path, "app", {f"app/{x[:2]}.py": ""}, version=f"{version}+{x}")
                for x in locals_
            ]
        )

    changes = compare(
        variants(1, "rocm6.4", "cu128", "cpu"), variants(2, "cu130", "rocm7.0")
    ).changes
    assert [(c.kind, c.change, c.wheel) for c in changes if ".dist-info/" not in c.name] == [
        ("wheel", "lost", "app cpu x86_64")
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("<html>", "not valid JSON"),
        ("[]", "not the summary"),
        ('{"format": 2}', "newer format"),
        ('{"format": 1, "wheels": [{}]}', "wheels.0.name"),
    ],
)
def test_bad_summaries(tmp_path, text, words):
    (tmp_path / "old.json").write_text(text)
    with pytest.raises(InputError, match=words):
        load_summary(tmp_path / "old.json")
