"""prodwheels install-rocm"""

import argparse
import sys
from pathlib import Path

from prodwheels.cli.output import Output
from prodwheels.cli.request import find_python, work_dir_of
from prodwheels.errors import InputError

_INSTALLED_AT = (
    "import importlib.util as u, os; "
    "print(os.stat(u.find_spec('rocm_sdk.__main__').origin).st_mtime_ns)"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_install_arguments(parser)
    add = parser.add_argument
    add("--python", default=sys.executable, metavar="EXE", help="the environment to install into")
    add("--work-dir", type=Path, metavar="DIR", help="for the log; default: ~/.cache/prodwheels")
    parser.epilog = """examples:
  prodwheels install-rocm --index-url "$AMD_INDEX" --rocm-extras device-gfx942
  prodwheels install-rocm --find-links sdk-wheels --rocm-sdk-version ==7.10.0 --no-pre"""


def add_install_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("pip, and AMD's SDK wheels").add_argument
    add("--index-url", default="", metavar="URL", help="the index that has AMD's wheels")
    add("--find-links", default="", metavar="PATH_OR_URL", help="one more place with wheels")
    add("--pip-cache-dir", default="", metavar="DIR", help="pip's cache")
    # Above 1.0, since the name is also held by a placeholder with a low version.
    add("--rocm-sdk-version", default=">1.0", metavar="SPEC", help="such as ==7.10.0")
    add("--rocm-extras", default="", metavar="LIST", help="extras beside libraries and devel")
    add("--pre", action=argparse.BooleanOptionalAction, default=True, help="allow pre-releases")


def run(args: argparse.Namespace, output: Output) -> int:
    version = install_rocm(args, output, afresh=True)
    output.result({"version": version}, lambda console: console.print(f"ROCm SDK {version}"))
    return 0


def install_rocm(args: argparse.Namespace, output: Output, afresh: bool) -> str:
    """Install the SDK's wheels for `--python`, and return their version.

    Unless `afresh`, an SDK that the same request installed is only upgraded: reinstalled, it
    would count as another compiler, and a resumed build would start again.
    """
    from prodwheels import process
    from prodwheels.environment import isolated_environment
    from prodwheels.environment.venv import pip_command
    from prodwheels.pipeline.stamps import Stamps, digest

    requirement, python = _requirement(args), find_python(args.python)
    env, pip = isolated_environment(), pip_command(python)
    cache = [f"--cache-dir={args.pip_cache_dir}"] if args.pip_cache_dir else []
    places = {"--index-url": args.index_url, "--find-links": args.find_links}
    flags = [f"{flag}={value}" for flag, value in places.items() if value]
    stamps, stage = Stamps(work_dir_of(args)), f"install-rocm {python}"

    def state() -> str:
        installed_at = process.run([python, "-I", "-c", _INSTALLED_AT], env=env, check=False).stdout
        return digest(requirement, flags, args.pre, env.get("ROCM_SDK_TARGET_FAMILY"), installed_at)

    how = "--force-reinstall" if afresh or not stamps.is_current(stage, state()) else "--upgrade"
    stamps.forget(stage)
    # `rocm` is an sdist, and a cached wheel of it holds the GPU that was chosen last time.
    process.run([*pip, "cache", "remove", "rocm", *cache], env=env, check=False)
    process.run_logged(
        [*pip, "install", how, *["--pre"] * args.pre, *flags, *cache, requirement],
        env=env,
        log=work_dir_of(args) / "install-rocm.log",
        what=f"installing {requirement}",
        on_line=lambda line: output.status(line.rstrip()),
    )
    stamps.record(stage, state())
    return process.run([python, "-I", "-m", "rocm_sdk", "version"], env=env).stdout.strip()


def _requirement(args: argparse.Namespace) -> str:
    from packaging.requirements import InvalidRequirement, Requirement

    from prodwheels.targets import split_words

    extras = dict.fromkeys(["libraries", "devel", *split_words(args.rocm_extras)])
    version = args.rocm_sdk_version.strip()
    text = f"rocm[{','.join(extras)}]{'==' * version[:1].isdigit()}{version}"
    try:
        Requirement(text)
    except InvalidRequirement:
        raise InputError(
            f"'{text}' is not a requirement",
            "Write them as --rocm-sdk-version '==7.10.0' --rocm-extras device-gfx942.",
        ) from None
    return text
