"""Running a project's own PEP 517 backend, in a tree that outlives the run."""

import json
import re
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from packaging.utils import parse_wheel_filename

from prodwheels import process, resources
from prodwheels.errors import ProdwheelsError
from prodwheels.owned import OwnedFolder
from prodwheels.pipeline.build_tree import BuildTree
from prodwheels.pipeline.context import Context, Reporter
from prodwheels.pipeline.estimate import TimeLeft
from prodwheels.pipeline.mentions import named_paths, named_variables
from prodwheels.pipeline.outside import INCLUDE_PATHS
from prodwheels.pipeline.source_copy import restore_source, source_files
from prodwheels.pipeline.stamps import Stamps, digest, first_release_identities
from prodwheels.pipeline.workspace import (
    build_system,
    checkout_path,
    drop_other_dependencies,
    install,
    install_dependencies,
    temporary_files,
    without_dependencies,
)
from prodwheels.plan import Step
from prodwheels.progress import ProgressReporter
from prodwheels.quiet import ignoring_warnings
from prodwheels.source.history import history_state
from prodwheels.wheelset.pythons import admitted_pythons, python_of

_NINJA_STATUS = re.compile(r"\[(\d+)/(\d+)\] ")
# Compilers read these themselves, so ninja sees no command change.
_COMPILERS_OWN = (
    *INCLUDE_PATHS,
    *("LIBRARY_PATH", "LD_RUN_PATH", "COMPILER_PATH", "GCC_EXEC_PREFIX", "CCC_OVERRIDE_OPTIONS"),
    *("HIPCC_*_APPEND", "HIP_CLANG_PATH", "NVCC_*_FLAGS", "NVCC_CCBIN"),
    "PRODWHEELS_ENFORCED_TARGETS",
)
_BACKENDS_OWN = ("SETUPTOOLS_*", "PDM_BUILD_*", "LDSHARED", "LDCXXSHARED", "AR", "FC")
_BUILD_SCRIPTS = ("*.py", "pyproject.toml", "CMakeLists.txt", "meson.build", "Makefile")

Runner = Callable[[Iterable[str], Path, Mapping[str, str]], None]


def compile_wheel(
    context: Context, step: Step, workspace: Sequence[str], dependencies: Sequence[Path]
) -> Path:
    """The wheel as the project builds it. `workspace` has the digests of its venv and source."""
    folder, owned, env = step.folder, OwnedFolder(step.folder.root), context.env(step)
    venv, source = workspace
    settings = digest(_settings(context, step), venv, context.contents(dependencies))
    programs = context.contents(_host_programs(env, "as", "ld"))
    compilers = digest(context.toolchain_digest(), programs, _matching(env, _COMPILERS_OWN))
    if not context.is_current(folder.of_python, "compile", digest(settings, compilers, source)):
        source = restore_source(context, step) or source
        drop_other_dependencies(context, step, dependencies)
    read: dict[str, str] = {}

    def work() -> list[Path]:
        tree = BuildTree(step, source_files(step), env, context.hashes)
        tree.discard_stale(settings, keep_objects=_has_same_compilers(context, step, compilers))
        Stamps(folder.root).record("compilers", compilers)
        owned.write_text(folder.cache_values, json.dumps(step.cmake, indent=1, ensure_ascii=False))
        install_dependencies(context, step, dependencies)
        # Beside the step's folder, so that it outlives --clean.
        record = context.variant.folder / f"{step.recipe.name}.times.json"
        time_left = TimeLeft(folder.source, step.checkout.project_dir, record)

        def on_line(line: str) -> None:
            tree.outside.note_line(line)
            _report_progress(context.reporter, time_left, line)

        run = partial(_run, context, step, on_line)
        _install_backend_requirements(context, step, run)
        built = owned.emptied(folder.built)
        context.reporter.noted(f"{step.jobs} jobs; log: {folder.log}")
        try:
            run(step.command, folder.root, _header_listing(step, env))
        except ProdwheelsError:
            tree.note_reads()
            raise
        finally:
            time_left.save()
        read.update(tree.note_reads())
        wheels = list(built.glob("*.whl"))
        if len(wheels) != 1:
            raise ProdwheelsError(
                f"building {step.recipe.name} made {len(wheels)} wheels, not one",
                f"Full log: {folder.log}",
            )
        return wheels

    what, inputs = f"compile {step.recipe.name}", digest(settings, compilers, source)
    return context.stage(folder.of_python, "compile", what, inputs, work, lambda: read)[0]


def reusable_wheel(context: Context, step: Step, earlier: Iterable[Path]) -> Path | None:
    """The step's wheel for an earlier Python that this one installs too, as with the stable ABI."""
    python = context.variant.python
    ours = python and python_of(python)
    for wheel in earlier:
        if ours in admitted_pythons(parse_wheel_filename(wheel.name)[3]):
            context.skipped(f"compile {step.recipe.name}")
            return wheel
    return None


def _settings(context: Context, step: Step) -> str:
    """A digest of how the build is started, and of the files and variables that this names."""
    named = named_paths((*step.env.values(), *step.cmake.values(), *step.command))
    files = [f for f in named if f.is_file() and not f.is_relative_to(context.variant.folder)]
    files += resources.cmake_dir().glob("*.cmake")
    # From the checkout, as the copy also holds what the build wrote.
    root = checkout_path(step)
    project = root / step.checkout.project_dir
    folders = (root, project, *(project / f for f in build_system(step).get("backend-path", ())))
    scripts = {file for f in folders for glob in _BUILD_SCRIPTS for file in f.glob(glob)}
    user = context.user_env(step)
    variables = named_variables(user, (), scripts) | _matching(user, _BACKENDS_OWN) | {**step.env}
    return digest(variables, step.cmake, step.command, context.contents(files), history_state(root))


def _matching(env: Mapping[str, str], globs: Sequence[str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if any(fnmatchcase(name, g) for g in globs)}


def _host_programs(env: Mapping[str, str], *others: str) -> list[Path]:
    commands = (env.get("CC", "cc"), env.get("CXX", "c++"), env.get("CUDAHOSTCXX", ""), *others)
    # A command may be several words, as in CC="ccache gcc".
    words = (word for command in commands for word in dict.fromkeys((command, *command.split())))
    found = (shutil.which(name, path=env["PATH"]) for name in words)
    return [Path(program).resolve() for program in found if program]


def _has_same_compilers(context: Context, step: Step, compilers: str) -> bool:
    """Whether the compilers are those of the last build.

    ninja does not notice a compiler replaced under the same name.
    """
    stamps, toolchain = Stamps(step.folder.root), context.variant.toolchain
    device = toolchain and (toolchain.version, first_release_identities(toolchain.code_generators))
    host = first_release_identities(_host_programs(context.env(step)))
    return any(stamps.is_current("compilers", d) for d in (compilers, digest(digest(device), host)))


def _header_listing(step: Step, env: Mapping[str, str]) -> dict[str, str]:
    """Have setuptools' own compiles list their headers, as those of CMake and ninja do."""
    is_setuptools = build_system(step).get("build-backend", "setuptools").startswith("setuptools")
    if not is_setuptools or (step.folder.venv / "bin/ninja").exists():
        return {}
    # CMake ignores CPPFLAGS, and setuptools adds them to its own flags.
    return {"CPPFLAGS": f"{env.get('CPPFLAGS', '')} -MD".strip()}


def _install_backend_requirements(context: Context, step: Step, run: Runner) -> None:
    """What the backend asks for only once it runs, such as cmake and ninja."""
    from build import BuildBackendException, BuildException, ProjectBuilder

    def runner(
        cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None
    ) -> None:
        run(cmd, Path(cwd or "."), extra_environ or {})
        # The backend's warnings come next. The build itself repeats them, in the log.
        after_the_backend.enter_context(ignoring_warnings())

    project = step.folder.source / step.checkout.project_dir
    try:
        builder = ProjectBuilder(project, str(step.folder.venv / "bin/python"), runner)
        with ExitStack() as after_the_backend:
            requires = builder.get_requires_for_build("wheel")
    except (BuildBackendException, BuildException) as error:
        cause = getattr(error, "exception", None)
        if isinstance(cause, ProdwheelsError):
            raise cause from None
        raise ProdwheelsError(
            f"{step.recipe.name}'s build backend failed: {error}", f"Full log: {step.folder.log}"
        ) from error
    if wanted := without_dependencies(step, sorted(requires)):
        install(context, step, wanted)


def _report_progress(reporter: Reporter, time_left: TimeLeft, line: str) -> None:
    if status := _NINJA_STATUS.match(line):
        done, total = int(status[1]), int(status[2])
        if isinstance(reporter, ProgressReporter):
            reporter.advanced(done, total, time_left.estimate(total - done))
        else:  # A program's own, which takes no estimate.
            reporter.advanced(done, total)


def _run(
    context: Context,
    step: Step,
    on_line: Callable[[str], None],
    command: Iterable[str],
    cwd: Path,
    extra_env: Mapping[str, str],
) -> None:
    process.run_logged(
        list(command),
        env={**context.env(step), **temporary_files(step), **extra_env},
        cwd=cwd,
        log=step.folder.log,
        what=f"building {step.recipe.name} for {context.label}",
        on_line=on_line,
    )
