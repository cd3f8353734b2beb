"""Every name, parameter and flag of a release is still there."""

import json
from pathlib import Path

import pytest

from released.surface import surface

RELEASES = sorted(Path(__file__).parent.glob("*.json"))


def still_takes(old, new):
    """Whether each call that fitted the old parameters fits the new ones."""
    old, new = old.split(), new.split()

    def names(parameters, keep):
        return [word.strip("*=") for word in parameters if keep(word)]

    def positional(word):
        return not word.startswith("*")

    def required(word):
        return not word.endswith("=")

    return (
        names(new, positional)[: len(names(old, positional))] == names(old, positional)
        and set(names(old, bool)) <= set(names(new, bool))
        and set(names(new, required)) <= set(names(old, required))
    )


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_programs_written_against_a_release_still_fit(release):
    today = surface()
    broken = {
        name: (old, today.get(name))
        for name, old in json.loads(release.read_text()).items()
        if name not in today or not still_takes(old, today[name])
    }
    assert not broken, json.dumps(broken, indent=1)


@pytest.mark.parametrize("new", ["a", "b= a", "a b", "a c= b=", "a b= *c", "a *b="])
def test_a_break_is_seen(new):
    assert not still_takes("a b=", new)
    assert still_takes("a b=", "a b= c= *d=")
