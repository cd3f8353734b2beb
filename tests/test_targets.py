import pytest

from prodwheels.errors import InputError
from prodwheels.targets import Gfx, Sm, by_backend, parse_targets
from support.planning import isolate, plan_of_command


def names(text):
    return [str(target) for target in parse_targets(text)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("gfx90a,sm_90", ["gfx90a", "sm_90"]),
        ("gfx942;gfx950", ["gfx942", "gfx950"]),
        ("\ufeff GFX90A ,\r\n\r\n Sm_90;", ["gfx90a", "sm_90"]),
        ('["gfx942", "gfx1100"]', ["gfx942", "gfx1100"]),
        ("gfx94X-dcgpu gfx942", ["gfx942"]),
        ("GFX120X", ["gfx1200", "gfx1201"]),
        ("gfx110x-dgpu", ["gfx1100", "gfx1101", "gfx1102"]),
        ("gfx942:xnack+", ["gfx942:xnack+"]),
        ("gfx90a:XNACK-:sramecc+", ["gfx90a:sramecc+:xnack-"]),
        ("gfx90a:xnack+ gfx90a:xnack-", ["gfx90a:xnack+", "gfx90a:xnack-"]),
        ("gfx11-generic", ["gfx11-generic"]),
        ("8.0 9.0a 12.0+PTX", ["sm_80", "sm_90a", "sm_120+PTX"]),
        ("90 sm90 sm-90 90-real", ["sm_90"]),
        ("100f 10.3", ["sm_100f", "sm_103"]),
        ("sm_90,compute_90", ["sm_90+PTX"]),
        ("hopper+ptx", ["sm_90+PTX"]),
        ("Blackwell", ["sm_100", "sm_120"]),
        ("CPU", ["cpu"]),
    ],
)
def test_lists_as_people_type_them(text, expected):
    assert names(text) == expected
    assert names(",".join(expected)) == expected


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("gfx90", "gfx90a"),
        ("gfx924", "gfx942"),
        ("gxf1100", "gfx1100"),
        ("Hoper", "Hopper"),
        ("sm_91", "sm_90"),
        ("9.5", "9.0"),
        ("gfx94X-dgpu", "gfx94X-dcgpu"),
        ("gfx942:xnak+", "xnack+"),
        ("gfx1100:xnack+", "no xnack setting"),
        ("gfx942:xnack+:xnack-", "both on and off"),
        ("gfx942,gfx942:xnack+", "cannot be compiled together"),
        ("gfx942+PTX", "NVIDIA targets only"),
        ("sm_80a", "only from sm_90"),
        ("sm_90:xnack+", "only AMD targets"),
        (" , ", "empty"),
        ("banana", "Name targets as in"),
    ],
)
def test_a_mistake_is_explained(text, said):
    with pytest.raises(InputError) as raised:
        parse_targets(text)
    assert said in f"{raised.value.message} {raised.value.hint}"


def test_a_file_may_have_comments_and_its_mistakes_have_a_line(tmp_path, monkeypatch):
    isolate(monkeypatch, tmp_path)
    (tmp_path / "fleet").write_text("# Our fleet\r\ngfx942  # not gfx950\r\n\r\ngfx90a\r\n")
    plan = plan_of_command("plan", "--targets", "@fleet")
    assert plan.request.targets == (Gfx("gfx942"), Gfx("gfx90a"))
    for text, said in [("gfx942\n\ngfx924", "fleet:3: unknown target"), ("# gfx942", "no target")]:
        (tmp_path / "fleet").write_text(text)
        with pytest.raises(InputError, match=said):
            plan_of_command("plan", "--targets", "@fleet")


def test_a_mixed_list_splits_by_vendor():
    groups = by_backend(parse_targets("sm_90 gfx90a cpu gfx942"))
    assert {backend: [*map(str, group)] for backend, group in groups.items()} == {
        "cuda": ["sm_90"],
        "rocm": ["gfx90a", "gfx942"],
        "cpu": ["cpu"],
    }


@pytest.mark.parametrize(
    ("target", "runs", "does_not_run"),
    [
        (Gfx("gfx942"), ["gfx942", "gfx9-4-generic"], ["gfx90a", "gfx9-generic", "sm_90"]),
        (Gfx("gfx90a", ("xnack+",)), ["gfx90a", "gfx90a:xnack+"], ["gfx90a:xnack-"]),
        (Sm(89), ["sm_80", "sm_86", "compute_75"], ["sm_75", "sm_90", "compute_90", "gfx90a"]),
        (Sm(90), ["sm_90a"], ["sm_89"]),
        (Sm(103), ["sm_100", "sm_100f"], ["sm_100a", "compute_90a"]),
        (Sm(120), ["compute_100"], ["compute_100f"]),
        (Sm(87), ["sm_87", "compute_80"], ["sm_86"]),
    ],
)
def test_which_code_runs_where(target, runs, does_not_run):
    assert [code for code in runs + does_not_run if target.runs(code)] == runs
