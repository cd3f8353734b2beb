"""Verdicts beside the truth, and the rates that follow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from sets import WheelSet
from truth import Removal, Truth

from prodwheels.wheelset.findings import Finding

RECALL_GOAL = 0.98

_SHOWN = 3
_WIDTH = 240


@dataclass(frozen=True)
class RemovalScore:
    removal: Removal
    new_errors: Sequence[Finding]

    @property
    def missed(self) -> bool:
        return self.removal.breaks and not self.new_errors

    @property
    def false_error(self) -> bool:
        return self.removal.effect == "nothing" and bool(self.new_errors)


@dataclass(frozen=True)
class SetScore:
    wheel_set: WheelSet
    truth: Truth | None
    errors: Sequence[Finding]
    removals: Sequence[RemovalScore]

    @property
    def false_errors(self) -> list[Finding]:
        return [error for error in self.errors if error.code not in self.wheel_set.faults]

    @property
    def missed_faults(self) -> list[str]:
        raised = {error.code for error in self.errors}
        return [code for code in self.wheel_set.faults if code not in raised]

    @property
    def failed_imports(self) -> dict[str, str]:
        """Those that the label does not excuse."""
        failed = self.truth.failed if self.truth else {}
        return {
            module: error
            for module, error in failed.items()
            if not any(fnmatchcase(module, glob) for glob in self.wheel_set.may_fail)
        }

    @property
    def mislabelled(self) -> bool:
        return bool(self.failed_imports) and not self.wheel_set.faults

    @property
    def by_import(self) -> bool:
        """Whether an import bears the label out. If not, the label is a model's."""
        return self.truth is not None and bool(self.failed_imports) == bool(self.wheel_set.faults)

    @property
    def right(self) -> bool:
        return not (self.false_errors or self.missed_faults or self.mislabelled)


def describe(score: SetScore) -> Iterator[str]:
    """One line for the set, then one for each thing that is wrong."""
    label = "faulty" if score.wheel_set.faults else "sound"
    source = "by import" if score.by_import else "model-labelled"
    breaking = [each for each in score.removals if each.removal.breaks]
    caught = sum(not each.missed for each in breaking)
    yield (
        f"{'right' if score.right else 'WRONG'}  {score.wheel_set.name:26} {label:6}  {source:14}"
        f" {len(score.errors):4} errors"
        + (f", caught {caught} of {len(breaking)}" if breaking else "")
    )
    yield from (f"         {line}"[:_WIDTH] for line in _wrong(score))


def _wrong(score: SetScore) -> Iterator[str]:
    if score.mislabelled:
        for module, error in list(score.failed_imports.items())[:_SHOWN]:
            yield f"labelled sound, but {module} fails: {error}"
    yield from (f"no error for its fault: {code}" for code in score.missed_faults)
    yield from (f"false error: {_line(error)}" for error in score.false_errors[:_SHOWN])
    for each in score.removals:
        what = each.removal.member or each.removal.wheel
        if each.missed:
            yield f"missed without {what}: {each.removal.detail}"
        elif each.false_error:
            yield f"error, though all imports work without {what}: {_line(each.new_errors[0])}"


def _line(error: Finding) -> str:
    return f"{error.code}: {error.file or error.wheel}: {error.message}"


def summary(scores: Sequence[SetScore]) -> Iterator[str]:
    sound = [score for score in scores if not score.wheel_set.faults]
    faulty = [score for score in scores if score.wheel_set.faults]
    yield _rate("sound sets with an error", [bool(score.errors) for score in sound])
    yield _rate("  of those proved by import", [bool(s.errors) for s in sound if s.by_import])
    yield _rate("faulty sets whose fault is an error", [not s.missed_faults for s in faulty])
    yield _rate("faulty sets with a false error too", [bool(s.false_errors) for s in faulty])
    removals = [each for score in scores for each in score.removals]
    yield _rate("recall: breaking removals that are errors", _caught(scores))
    for title, effect in (
        ("  a top-level package fails", "package"),
        ("  only an extension module fails", "extension"),
        ("errors on removals that break no import", "nothing"),
        ("errors on removals that this machine masks", "masked"),
    ):
        yield _rate(title, [bool(r.new_errors) for r in removals if r.removal.effect == effect])


def meets_goals(scores: Sequence[SetScore]) -> bool:
    caught = _caught(scores)
    return all(score.right for score in scores) and sum(caught) >= RECALL_GOAL * len(caught)


def _caught(scores: Sequence[SetScore]) -> list[bool]:
    return [not each.missed for score in scores for each in score.removals if each.removal.breaks]


def _rate(title: str, outcomes: Sequence[bool]) -> str:
    share = f"{sum(outcomes) / len(outcomes):7.1%}" if outcomes else ""
    return f"{title:44} {sum(outcomes):4} of {len(outcomes):<4}{share}"
