"""Running a project's own PEP 517 backend, in a tree that outlives the run."""

import json
import re
import shutil
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from prodwheels import process, resources
from prodwheels.errors import ProdwheelsError
from prodwheels.files import write_text
from prodwheels.pipeline.context import Context, emptied
from prodwheels.pipeline.stamps import Stamps, contents, digest, identities
from prodwheels.pipeline.workspace import install, source_names, without_dependencies
from prodwheels.plan import Step

_LIBRARY = re.compile(r"\.so(\.\d+)*$")
_NINJA_STATUS = re.compile(r"\[(\d+)/(\d+)\] ")


def compile_wheel(
    context: Context, step: Step, workspace: Sequence[str], dependencies: Sequence[Path]
) -> Path:
    """The wheel as the project builds it. `workspace` has the digests of its venv and source."""
    modules = [*resources.cmake_dir().glob("*.cmake"), *_included_files(step)]
    configuration = digest(step.env, step.cmake, step.command, contents(modules), workspace[0])
    compilers = digest(context.toolchain_digest(), _host_compilers(context.env(step)))
    inputs = digest(configuration, compilers, workspace, identities(dependencies))

    def work() -> list[Path]:
        # A project that globs for its sources sees a new file only when it is configured again.
        _discard_stale(step, digest(configuration, source_names(step)), compilers)
        write_text(step.folder.cache_values, json.dumps(step.cmake, indent=1, ensure_ascii=False))
        _install_dependencies(context, step, dependencies)
        _install_backend_requirements(context, step)
        built = emptied(step.folder.built)
        context.reporter.noted(f"{step.jobs} jobs; log: {step.folder.log}")
        _run(context, step, step.command, step.folder.root)
        wheels = list(built.glob("*.whl"))
        if len(wheels) != 1:
            raise ProdwheelsError(
                f"building {step.recipe.name} made {len(wheels)} wheels, not one",
                f"Full log: {step.folder.log}",
            )
        return wheels

    return context.stage(step.folder.root, "compile", f"compile {step.recipe.name}", inputs, work)[
        0
    ]


def _included_files(step: Step) -> list[Path]:
    names = step.cmake.get("PRODWHEELS_INCLUDES", "").split(";")
    return [Path(name) for name in names if Path(name).is_file()]


def _host_compilers(env: Mapping[str, str]) -> object:
    commands = (env.get("CC", "cc"), env.get("CXX", "c++"), env.get("CUDAHOSTCXX", ""))
    # A command may be several words, as in CC="ccache gcc".
    words = (word for command in commands for word in dict.fromkeys((command, *command.split())))
    found = (shutil.which(name, path=env["PATH"]) for name in words)
    return identities(Path(program).resolve() for program in found if program)


def _discard_stale(step: Step, configuration: str, compilers: str) -> None:
    """Remove what the project's own build would wrongly take as up to date."""
    build = step.folder.source / step.checkout.project_dir / "build"
    trees = {build, step.folder.source / "build"}
    stamps = Stamps(step.folder.root)
    # setuptools packs whatever an earlier run left in these.
    stale = [*build.glob("bdist.*"), *build.glob("lib.*-*")]
    if not stamps.is_current("compilers", compilers):
        # ninja does not notice a compiler replaced under the same name.
        stale = [*trees, *_libraries_made_in_place(step, trees)]
    elif not stamps.is_current("configuration", configuration):
        # CMake then configures again, and ninja recompiles only where a command changed.
        patterns = ("CMakeCache.txt", "*/CMakeCache.txt", "temp.*/**/*.o")
        stale += [path for tree in trees for glob in patterns for path in tree.glob(glob)]
        stale += _libraries_made_in_place(step, trees)
    # A project may keep sources in a folder named build.
    names = (name for name in source_names(step) if "build/" in name)
    sources = {step.folder.source / name for name in names}
    _remove(stale, sources, {folder for source in sources for folder in source.parents})
    stamps.record("compilers", compilers)
    stamps.record("configuration", configuration)


def _remove(paths: Iterable[Path], kept_files: set[Path], kept_folders: set[Path]) -> None:
    for path in set(paths) - kept_files:
        if path in kept_folders:
            _remove(path.iterdir(), kept_files, kept_folders)
        elif path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def _libraries_made_in_place(step: Step, trees: set[Path]) -> list[Path]:
    """torch installs into its own source, where a dropped feature's library would still ship."""
    root, sources = step.folder.source, set(source_names(step))
    return [
        path
        for path in root.rglob("*.so*")
        if _LIBRARY.search(path.name)
        and trees.isdisjoint(path.parents)
        and str(path.relative_to(root)) not in sources
    ]


def _install_dependencies(context: Context, step: Step, wheels: Sequence[Path]) -> None:
    stamps, inputs = (
        Stamps(step.folder.root),
        digest(identities(wheels), step.folder.venv.stat().st_ino),
    )
    if wheels and not stamps.is_current("dependencies", inputs):
        # A rebuilt wheel keeps its version, so pip must be told to replace it.
        install(context, step, ["--force-reinstall", "--no-deps", *map(str, wheels)])
        install(context, step, list(map(str, wheels)))
        stamps.record("dependencies", inputs)


def _install_backend_requirements(context: Context, step: Step) -> None:
    """What the backend asks for only once it runs, such as cmake and ninja."""
    from build import BuildBackendException, BuildException, ProjectBuilder

    def runner(
        cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None
    ) -> None:
        _run(context, step, cmd, Path(cwd or "."), extra_environ or {})

    project = step.folder.source / step.checkout.project_dir
    try:
        builder = ProjectBuilder(project, str(step.folder.venv / "bin/python"), runner)
        with warnings.catch_warnings(action="ignore"):  # The build itself repeats them, in the log.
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


def _run(
    context: Context,
    step: Step,
    command: Iterable[str],
    cwd: Path,
    extra_env: Mapping[str, str] = {},
) -> None:
    def on_line(line: str) -> None:
        if status := _NINJA_STATUS.match(line):
            context.reporter.advanced(int(status[1]), int(status[2]))

    process.run_logged(
        list(command),
        env={**context.env(step), **extra_env},
        cwd=cwd,
        log=step.folder.log,
        what=f"building {step.recipe.name} for {context.variant.backend}",
        on_line=on_line,
    )
