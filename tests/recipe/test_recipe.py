"""Loading recipes as people write them."""

import pytest

from prodwheels.errors import InputError
from prodwheels.recipe import feature_evidence, load_recipe, recipe_files
from prodwheels.resources import recipes_dir
from support.planning import plan_for, write_files
from support.tools import REPO

HEAD = 'schema = 1\nname = "demo"\n'
FEATURE = """
[[features.fast.support]]
reason = "base"
on.env.FAST = true
off.env.FAST = false
[[features.fast.evidence]]
library = "libdemo.so"
text = ["fast"]
"""


def folder_with(tmp_path, text, name="demo"):
    return write_files(tmp_path, {f"{name}/recipe.toml": text})


def step_of(folders, targets="cpu"):
    return plan_for({"demo": "1.0"}, targets, folders=folders).variants[0].steps[0]


@pytest.mark.parametrize("overlays", [[], [recipes_dir() / "overlays/debian"]])
def test_every_bundled_recipe_loads_under_its_folders_name(overlays):
    names = list(dict(recipe_files(overlays)))
    assert [load_recipe(name, overlays).name for name in names] == names
    assert {"torch", "triton", "torchvision", "torchaudio", "apex"} < set(names)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\r\n", "\r", "\n\n"])
def test_a_recipe_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    text = HEAD + 'description = "café"\nbackends = "ROCm"\n' + FEATURE
    clean = load_recipe("demo", [folder_with(tmp_path / "clean", text)])
    saved = folder_with(tmp_path / "saved", text.replace("\n", newline).encode(encoding))
    assert load_recipe("Demo", [saved]) == clean
    assert clean.backends == ("rocm",)


@pytest.mark.parametrize("glob", ["gfx94X", "9.0", "Hopper", "gfx942:xnack-"])
def test_a_glob_that_can_match_no_target_is_refused(tmp_path, glob):
    folder = folder_with(tmp_path, f'{HEAD}[[build]]\nwhen.targets = "{glob}"')
    with pytest.raises(InputError, match=r"recipe.toml:4: .* matches no target"):
        load_recipe("demo", [folder])


def test_a_waiver_keeps_the_letter_case_of_its_file(tmp_path):
    narrowed = 'targets = "gfx942"\nwaive = "partial-target:libMIOpen.so*"\nreason'
    folder = folder_with(tmp_path, HEAD + FEATURE.replace("reason", narrowed))
    assert step_of([folder], "gfx942,gfx90a").waive == ("partial-target:libMIOpen.so*",)


def test_every_mistake_is_reported_at_once_with_its_line(tmp_path):
    text = HEAD + "\n".join(
        [
            "memory_per_job = 2",
            "[[build]]",
            'when.version = "2.6+"',
            "[[build]]",
            'env.A = "{tagrets}"',
            'requires = "ninja"',
            'when.backend = "opencl"',
        ]
    )
    with pytest.raises(InputError) as error:
        load_recipe("demo", [folder_with(tmp_path, text)])

    problems = dict(line.split(":", 2)[1:] for line in error.value.message.splitlines())
    assert "Did you mean memory-per-job" in problems["3"]
    assert "not a version range" in problems["5"]
    assert "Did you mean targets" in problems["7"]
    assert "build[1].requires: should be a list" in problems["8"]
    assert "'rocm', 'cuda' or 'cpu'" in problems["9"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "schema: this key is required"),
        ('schema = 2\nname = "demo"', "cannot read format 2"),
        ('schema = 1\nname = "My Demo"', "'My Demo' is not a valid name"),
        (HEAD + "name =", "not valid TOML.*line 3|not valid TOML.*end of document"),
        (HEAD.encode() + b'description = "caf\xe9"', r":3: not UTF-8"),
        (HEAD + 'source = "here"', "source: should be a table"),
        (HEAD + 'extends = "demo"', "leads back"),
        (HEAD + 'extends = "toch"', "extends an unknown recipe 'toch'"),
        (HEAD + "[features.fast]", "has no evidence"),
        (HEAD + '[[features.fast.evidence]]\nlibrary = "x"', "needs at least one of"),
        (HEAD + FEATURE.replace("reason", 'needs = "slow"\nreason'), "needs 'slow'"),
    ],
)
def test_a_bad_recipe_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load_recipe("demo", [folder_with(tmp_path, text)])


def test_an_overlay_adds_to_the_recipe_below_and_wins(tmp_path):
    rule = '[[build]]\nenv = {{ {0} = "{{recipe_dir}}", WHO = "{0}" }}\nappend-env.FLAGS = "-{0}"\n'
    base = folder_with(tmp_path / "base", HEAD + "disk = 5\n" + rule.format("BASE") + FEATURE)
    support = '[[features.fast.support]]\nwhen.backend = "cuda"\nreason = "top"\ntargets = []\n'
    top = folder_with(
        tmp_path / "tôp {python} dir", HEAD + 'extends = "demo"\n' + rule.format("TOP") + support
    )

    step = step_of([top, base])
    assert (step.env["BASE"], step.env["TOP"]) == (str(base / "demo"), str(top / "demo"))
    assert (step.env["WHO"], step.env["FLAGS"], step.recipe.disk) == ("TOP", "-BASE -TOP", 5)
    assert step.features["fast"].enabled
    assert step_of([top, base], "sm_90").features["fast"].reason == "top"
    assert "fast" in feature_evidence([top, base])


def test_a_users_recipe_replaces_a_bundled_one_unless_it_extends_it(tmp_path):
    folder = folder_with(tmp_path, 'schema = 1\nname = "torch"', name="torch")
    assert load_recipe("torch", [folder]).features == {}
    assert load_recipe(str(folder / "torch")).features == {}


def test_recipes_that_depend_on_each_other_are_refused(tmp_path):
    for name, other in ("ab", "ba"):
        folder_with(tmp_path, f'schema = 1\nname = "{name}"\ndepends = "{other}"', name)
    with pytest.raises(InputError, match="depend on each other"):
        plan_for({"a": "1", "b": "1"}, "cpu", folders=[tmp_path])


def test_the_example_in_the_manual_plans(tmp_path):
    page = (REPO / "docs/recipes.md").read_text(encoding="utf-8")
    folder_with(tmp_path, page.split("```toml\n")[1].split("```")[0], "fastops")
    plan = plan_for({"fastops": "1.0"}, "gfx942,gfx1100", folders=[tmp_path])
    assert plan.variants[0].steps[0].env["FP8_ARCHS"] == "gfx942"
