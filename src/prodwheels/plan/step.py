"""One recipe for one variant: its exact environment and commands."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from prodwheels import resources
from prodwheels.errors import InputError
from prodwheels.plan.compiler_cache import cache_cmake, cache_env
from prodwheels.plan.downloads import plan_downloads
from prodwheels.plan.enforcement import (
    target_settings,
    wrapped_compiler,
    wrapped_prefix,
    wrapper_cmake,
    wrapper_env,
)
from prodwheels.plan.features import Decision, decide_features
from prodwheels.plan.model import FeaturePlan, Request, Step, StepFolder
from prodwheels.plan.parts import expected_absences, required_parts
from prodwheels.plan.versions import local_label
from prodwheels.recipe import Recipe, Settings, Situation
from prodwheels.recipe.template import fill
from prodwheels.targets import Target
from prodwheels.toolchain import Toolchain

# The user's variables that change what any native build makes.
_COMPILER_VARIABLES = (
    *("CC", "CXX", "*FLAGS", "CUDAHOSTCXX", "CMAKE_*", "SKBUILD_*", "HIPCC_*", "NVCC_*"),
    *("HIP_CLANG_PATH", "SOURCE_DATE_EPOCH", "PKG_CONFIG_PATH"),
)
# Inputs too, but of this machine: a lock file neither records nor replaces them.
_MACHINE_PATHS = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH")
_JOB_VARIABLES = ("MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL")
_SEARCH_PATHS = ("CMAKE_PREFIX_PATH", "PKG_CONFIG_PATH", "LD_LIBRARY_PATH")

# Settings, each with the values of its placeholders.
Layers = Sequence[tuple[Settings, Mapping[str, str]]]


def plan_step(request: Request, recipe: Recipe, situation: Situation, folder: StepFolder) -> Step:
    decisions = decide_features(recipe, situation, request)
    if any(d.plan.enabled and d.support and d.support.plain_targets for d in decisions.values()):
        plain = dict.fromkeys(target.without_settings() for target in situation.targets)
        situation = replace(situation, targets=tuple(plain))
        decisions = decide_features(recipe, situation, request)
    checkout, toolchain = request.checkouts[recipe.name], request.toolchains.get(situation.backend)
    values = _placeholders(request, recipe, situation, folder)
    rules = [rule for rule in recipe.build if rule.when.holds(situation)]
    layers = [(rule, values) for rule in rules] + [
        (decision.settings, _for_feature(values, decision)) for decision in decisions.values()
    ]

    def gathered(key: str) -> tuple[str, ...]:
        found = (fill(text, own) for settings, own in layers for text in getattr(settings, key))
        return tuple(dict.fromkeys(found))

    for rule in rules:
        if rule.error:
            raise InputError(rule.error, "Choose another toolchain, or another version.")
    wrapped, told = wrapped_prefix(recipe, toolchain, folder), target_settings(recipe, situation)
    base_env = {**(toolchain.env if toolchain else {}), **told.env}
    if toolchain and wrapped:
        base_env |= wrapper_env(toolchain, wrapped, situation, request.user_env)
    user = {name: value for name, value in request.user_env.items() if name not in told.unset}
    env = _environment(user, recipe, base_env, folder, layers)
    features = {name: _filled(decision, values) for name, decision in decisions.items()}
    parts = [*recipe.optional_parts(), *request.runtime_parts]
    source_paths = situation.source_paths or frozenset()
    fetched = [download for settings, _ in layers for download in settings.downloads]
    jobs = _jobs(request, recipe)
    has_post = recipe.appends_post and request.build_number > 1
    post = f".post{request.build_number}" if has_post else ""
    locked = request.locked_requires.get(f"{situation.backend}/{recipe.name}", ())
    target_values = {
        "PRODWHEELS_BACKEND": values["backend"],
        "PRODWHEELS_GPU_TARGETS": values["targets"],
        **told.cmake,
    }
    return Step(
        recipe=recipe,
        checkout=checkout,
        folder=folder,
        targets=situation.targets,
        version=values["version"] + post,
        features=features,
        env=env,
        cmake=target_values | _cache_values(request, toolchain, wrapped, folder, layers),
        runner_env=_runner_environment(request, toolchain, wrapped, folder, jobs),
        jobs=jobs,
        requires=(*gathered("requires"), *locked),
        patches=tuple(map(Path, gathered("patches"))),
        prepare=tuple(
            tuple(fill(word, own) for word in command)
            for settings, own in layers
            for command in settings.prepare
        ),
        command=(
            *(values["python"], "-m", "build", "--wheel", "--no-isolation"),
            *("--skip-dependency-check", "--outdir", str(folder.built)),
            *(f"--config-setting={setting}" for setting in gathered("config_settings")),
            str(folder.source / checkout.project_dir),
        ),
        needs_files=gathered("needs_files"),
        dlopen=gathered("dlopen"),
        global_libraries=gathered("global_libraries"),
        allow_external=gathered("allow_external"),
        waive=tuple(
            text
            for decision in decisions.values()
            if decision.support and 0 < len(decision.plan.targets) < len(situation.targets)
            for text in decision.support.waive
        ),
        warnings=(*(rule.warning for rule in rules if rule.warning), *_missed(recipe, decisions)),
        supplied_folders=tuple(sorted(source_paths & {download.folder for download in fetched})),
        downloads=plan_downloads(fetched, {**request.user_env, **env}, source_paths),
        required_parts=required_parts(parts, features),
        absences=expected_absences(parts, recipe, features, situation.targets),
        unset_env=told.unset,
    )


def _missed(recipe: Recipe, decisions: Mapping[str, Decision]) -> list[str]:
    """A warning for each feature that users count on, and that this build leaves out."""
    return [
        f"{recipe.name} is built without {name} ({feature.description}): {decision.plan.reason}"
        for name, feature in recipe.features.items()
        if feature.expected and (decision := decisions[name]).support and not decision.plan.enabled
    ]


def _spelled(targets: Iterable[Target]) -> str:
    return ";".join(dict.fromkeys(target.in_arch_list for target in targets))


def _placeholders(
    request: Request, recipe: Recipe, situation: Situation, folder: StepFolder
) -> dict[str, str]:
    checkout, toolchain = request.checkouts[recipe.name], request.toolchains.get(situation.backend)
    label = local_label(request, situation.backend, checkout)
    wrapped = wrapped_prefix(recipe, toolchain, folder)
    return {
        "backend": situation.backend,
        "targets": _spelled(situation.targets),
        "feature_targets": _spelled(situation.targets),
        "specific_targets": _spelled(target.specific() for target in situation.targets),
        "version": f"{checkout.version}+{label}",
        "public_version": checkout.version,
        "local_version": label,
        "build_number": str(request.build_number),
        "python": str(folder.venv / "bin/python"),
        "source": str(folder.source),
        "prefix": str(toolchain.prefix) if toolchain else "<prefix>",
        "toolchain_version": toolchain.version if toolchain else "<version>",
        "compiler": str(wrapped_compiler(toolchain, wrapped)) if toolchain else "<compiler>",
        "llvm_bin": str(toolchain.llvm_bin) if toolchain and toolchain.llvm_bin else "<llvm>",
    }


def _for_feature(values: Mapping[str, str], decision: Decision) -> dict[str, str]:
    return {**values, "feature_targets": _spelled(decision.plan.targets)}


def _filled(decision: Decision, values: Mapping[str, str]) -> FeaturePlan:
    probe, own = decision.plan.probe, _for_feature(values, decision)
    if probe is None:
        return decision.plan
    update = {"file": fill(probe.file, own), "flags": tuple(fill(f, own) for f in probe.flags)}
    return replace(decision.plan, probe=probe.model_copy(update=update))


def _jobs(request: Request, recipe: Recipe) -> int:
    if request.jobs:
        return request.jobs
    # Remote compiles take none of this machine's cores, so --jobs is the way to ask for more.
    return max(1, min(request.cores, int(request.memory_gib / recipe.memory_per_job)))


def inherited(recipes: Sequence[Recipe], env: Mapping[str, str]) -> dict[str, str]:
    """The variables of `env` that change what these recipes make."""
    globs = (*_COMPILER_VARIABLES, *(glob for recipe in recipes for glob in recipe.inherit_env))
    return {
        name: value
        for name, value in env.items()
        if name not in _JOB_VARIABLES and any(fnmatchcase(name, glob) for glob in globs)
    }


def _environment(
    user: Mapping[str, str],
    recipe: Recipe,
    base: Mapping[str, str],
    folder: StepFolder,
    layers: Layers,
) -> dict[str, str]:
    env = inherited([recipe], user)
    env |= {name: user[name] for name in _MACHINE_PATHS if name in user}

    def put(name: str, value: str) -> None:
        earlier = env.get(name, user.get(name)) if name in _SEARCH_PATHS else None
        env[name] = os.pathsep.join((value, earlier)) if earlier else value

    for name, value in base.items():
        put(name, value)
    for settings, values in layers:
        for name, value in settings.default_env.items():
            env[name] = user.get(name, fill(value, values))
        for name, value in settings.env.items():
            put(name, fill(value, values))
        for name, value in settings.append_env.items():
            env[name] = f"{env.get(name, user.get(name, ''))} {fill(value, values)}".strip()
    if "CMAKE_TOOLCHAIN_FILE" in env:
        env["PRODWHEELS_CHAINED_TOOLCHAIN"] = env["CMAKE_TOOLCHAIN_FILE"]
    return env | {
        "CMAKE_TOOLCHAIN_FILE": str(resources.cmake_dir() / "ProdwheelsToolchain.cmake"),
        "PRODWHEELS_CACHE_FILE": str(folder.cache_values),
        # scikit-build-core would otherwise build in a temporary folder, and never resume.
        "SKBUILD_BUILD_DIR": str(folder.source / "build"),
        "PYTHONUTF8": "1",
    }


def _cache_values(
    request: Request,
    toolchain: Toolchain | None,
    wrapped: Path | None,
    folder: StepFolder,
    layers: Layers,
) -> dict[str, str]:
    cmake = dict(toolchain.cmake) if toolchain else {}
    if toolchain and wrapped:
        cmake |= wrapper_cmake(toolchain, wrapped)
    if request.cache:
        cmake |= cache_cmake(request.cache, folder, bool(toolchain and toolchain.llvm_bin), wrapped)
    for settings, values in layers:
        cmake |= {name: fill(value, values) for name, value in settings.cmake.items()}
    return cmake


def _runner_environment(
    request: Request,
    toolchain: Toolchain | None,
    wrapped: Path | None,
    folder: StepFolder,
    jobs: int,
) -> dict[str, str]:
    path = [str(folder.venv / "bin"), *request.user_env.get("PATH", os.defpath).split(os.pathsep)]
    if toolchain and str(toolchain.compiler.parent) not in path:
        path.insert(1, str(toolchain.compiler.parent))
    if wrapped:  # Before the venv too, which may have a compiler of its own.
        path.insert(0, str(wrapped / "bin"))
    return {
        "PATH": os.pathsep.join(path),
        # The work folder may lie inside some other repository, whose commit is not ours.
        "GIT_CEILING_DIRECTORIES": str(folder.root),
        "NINJA_STATUS": "[%f/%t] ",
        **dict.fromkeys(_JOB_VARIABLES, str(jobs)),
        **(cache_env(request.cache, folder, wrapped) if request.cache else {}),
    }
