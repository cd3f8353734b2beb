"""Plans made in this process, from small stand-ins for checkouts and toolchains."""

from pathlib import Path

from prodwheels.builder.options import BuildCommandOptions
from prodwheels.builder.planning import plan_from_options
from prodwheels.cli import build_parser
from prodwheels.cli.flags import keywords
from prodwheels.cli.therock import default_root
from prodwheels.plan import Request, make_plan
from prodwheels.progress import ProgressReporter
from prodwheels.recipe import load_recipe
from prodwheels.source import Checkout
from prodwheels.targets import parse_targets
from prodwheels.toolchain import Toolchain


def toolchain(backend, version, prefix="/sdk"):
    prefix = Path(prefix)
    return Toolchain(backend, "test", prefix, version, prefix / "bin/cc", (), ())


def plan_for(versions, targets, *, folders=(), rocm=None, cuda=None, words=None, **request):
    """`versions` maps recipes to versions; `words` are those in their build files."""
    toolchains = {"rocm": rocm, "cuda": cuda}
    switches = None if words is None else frozenset(words)
    return make_plan(
        Request(
            recipes=tuple(load_recipe(name, folders) for name in versions),
            checkouts={name: Checkout(v, switches=switches) for name, v in versions.items()},
            targets=parse_targets(targets),
            toolchains={name: toolchain(name, v) for name, v in toolchains.items() if v},
            **{"work_dir": Path("/builds"), **request},
        )
    )


def torch_step(version, targets, **options):
    (variant,) = plan_for({"torch": version}, targets, **options).variants
    return variant.steps[0]


def targets_of(step, feature):
    return [str(target) for target in step.features[feature].targets]


def parse(*words):
    words = [str(word) for word in words]
    return build_parser(words[:1]).parse_args(words)


def options_of(*words):
    """The options of a `plan` or `build` command line."""
    flags = keywords(parse(*words))
    for name in ("matrix", "output_dir"):
        flags.pop(name, None)
    return BuildCommandOptions.from_flags({**flags, "default_root": default_root()})


def plan_of_command(*words, to_build=False):
    """The plan behind a `plan` or `build` command line."""
    return plan_from_options(
        options_of(*words), ProgressReporter(lambda event: None), to_build=to_build
    )


def isolate(monkeypatch, folder, rocm="7.10.0", prefix="/sdk"):
    """Run in `folder`, with this ROCm and CUDA 12.8, whatever the machine and the user have."""
    monkeypatch.chdir(folder)
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
    for name in ("PYTORCH_ROCM_ARCH", "USE_KINETO", "CXXFLAGS", "LDFLAGS"):
        monkeypatch.delenv(name, raising=False)
    found = {"rocm": toolchain("rocm", rocm, prefix), "cuda": toolchain("cuda", "12.8")}
    for backend, one in found.items():
        monkeypatch.setattr(f"prodwheels.toolchain.find_{backend}", lambda *_, one=one: one)


def write_files(folder, files):
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def torch_files(version="2.9.0"):
    switches = "USE_KINETO USE_FLASH_ATTENTION USE_ROCM_CK_GEMM USE_FBGEMM_GENAI USE_MSLK"
    switches += " USE_CUDNN USE_NCCL"
    return {"version.txt": f"{version}\n", "setup.py": "", "CMakeLists.txt": switches}
