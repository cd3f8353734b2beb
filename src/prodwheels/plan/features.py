"""Deciding which features are built, for which targets, and why."""

from collections.abc import Mapping
from dataclasses import dataclass

from prodwheels.errors import InputError
from prodwheels.plan.model import Choice, FeaturePlan, Request
from prodwheels.recipe import Recipe, Settings, Situation, Support
from prodwheels.recipe.condition import target_matches
from prodwheels.targets import Target

_FALSE = {"0", "OFF", "NO", "FALSE", "N"}


@dataclass(frozen=True)
class Decision:
    plan: FeaturePlan
    support: Support | None = None

    @property
    def settings(self) -> Settings:
        if self.support is None:
            return Settings()
        return self.support.on if self.plan.enabled else self.support.off


def decide_features(recipe: Recipe, situation: Situation, request: Request) -> dict[str, Decision]:
    decisions: dict[str, Decision] = {}
    rules = [rule for rule in recipe.build if rule.when.holds(situation)]
    env = {name: value for rule in rules for name, value in rule.default_env.items()}
    env |= request.user_env
    env |= {name: value for rule in rules for name, value in rule.env.items()}
    for name, feature in recipe.features.items():
        support = next((entry for entry in feature.support if entry.when.holds(situation)), None)
        if support is None:
            reason = f"{recipe.name} {situation.version} does not have it for {situation.backend}"
            decisions[name] = Decision(FeaturePlan(False, (), reason))
            continue
        choice, chosen_by = _choice(name, support, request, env)
        if support.required and choice != "off":
            _require(recipe, support, situation.targets)
        obstacle = _obstacle(recipe, support, situation, request, decisions)
        plan = _decide(name, support, situation.targets, choice, chosen_by, obstacle)
        decisions[name] = Decision(plan, support)
    return decisions


def is_false(value: str) -> bool:
    return value.strip().upper() in _FALSE


def _choice(
    name: str, support: Support, request: Request, env: Mapping[str, str]
) -> tuple[Choice, str]:
    """The flag if given; else upstream's own switch, if the user's environment sets it."""
    if (choice := request.features.get(name, "auto")) != "auto":
        return choice, f"--feature {name}={choice}"
    for variable in support.off_with:
        if is_false(env.get(variable, "")):
            return "off", f"{variable}={env[variable]}"
    for switch in _switches(support)[:1]:
        if value := request.user_env.get(switch, "").strip():
            return "off" if is_false(value) else "on", f"{switch}={value}"
    return "auto", ""


def _require(recipe: Recipe, support: Support, targets: tuple[Target, ...]) -> None:
    if others := tuple(t for t in targets if not target_matches(t, support.targets)):
        raise InputError(
            f"{recipe.name} cannot be built for {_listed(others)}: {support.reason}",
            "Build it apart, without those targets.",
        )


def _switches(support: Support) -> list[str]:
    return [name for name in support.on.env if name in support.off.env]


def _supported(support: Support, targets: tuple[Target, ...]) -> tuple[Target, ...]:
    return tuple(target for target in targets if target_matches(target, support.targets))


def _obstacle(
    recipe: Recipe,
    support: Support,
    situation: Situation,
    request: Request,
    earlier: Mapping[str, Decision],
) -> str:
    """Why the feature cannot be built, or "" if it can."""
    if not _supported(support, situation.targets):
        return support.reason
    for needed in support.needs:
        if not earlier[needed].plan.enabled:
            return f"it needs {needed}, which is off"
    known = request.checkouts[recipe.name].switches
    for switch in _switches(support):
        if known is not None and switch not in known:
            return f"this checkout has no switch {switch}, and would ignore it"
    return ""


def _decide(
    name: str,
    support: Support,
    targets: tuple[Target, ...],
    choice: Choice,
    chosen_by: str,
    obstacle: str,
) -> FeaturePlan:
    if choice == "on" and obstacle:
        raise InputError(
            f"{chosen_by} cannot be met for {_listed(targets)}: {obstacle}",
            f"Change the targets or the source, or use --feature {name}=auto.",
        )
    if choice == "off" and (support.always or support.required) and not obstacle:
        raise InputError(f"{chosen_by} cannot be met: {support.reason}", f"Remove {chosen_by}.")
    if choice == "off":
        return FeaturePlan(False, (), f"turned off by {chosen_by}")
    if obstacle:
        return FeaturePlan(False, (), obstacle)
    if choice == "auto" and support.opt_in:
        return FeaturePlan(False, (), f"{support.reason}; ask with --feature {name}=on")
    supported = _supported(support, targets)
    others = tuple(target for target in targets if target not in supported)
    if others and not support.narrows:
        raise InputError(
            f"{name} cannot be built for {_listed(supported)} beside {_listed(others)}: "
            f"{support.reason}",
            f"Build those targets apart, or give --feature {name}=off.",
        )
    probed = _probed(support, targets)
    return FeaturePlan(True, supported, support.reason, support.probe, probed, choice == "on")


def _probed(support: Support, targets: tuple[Target, ...]) -> tuple[Target, ...]:
    if support.probe is None:
        return ()
    globs = (*support.targets, *support.probe.also_targets)
    compiled = tuple(target for target in targets if target_matches(target, globs))
    return compiled if support.probe.per_target and not support.probe.is_cmake else compiled[:1]


def _listed(targets: tuple[Target, ...]) -> str:
    return ", ".join(map(str, targets))
