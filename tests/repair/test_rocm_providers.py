"""Our shim on stand-ins for AMD's SDK wheels, in both of their layouts.

As in the real ones, only SONAME files ship, search paths lead into core, and the registry in
`rocm_sdk` is kept by hand: here it has never heard of libhipfile.
"""

from types import SimpleNamespace

import pytest

from prodwheels.errors import InputError
from support.gpu_code import hip_library, relabelled_bundle
from support.native import make_wheel
from support.repairing import adder, contents, evaluate, extension, install_into, requirements
from support.tools import fresh_venv, pip_install, prodwheels

VERSION = "7.10.0a20251124"
VALUE = "import app; result = app.value()"
REGISTRY = """
def initialize_process(*, preload_shortnames=(), **options):
    for name in set(preload_shortnames) - {"amdhip64", "hipblas"}:
        raise ModuleNotFoundError(f"Unknown rocm library '{name}'")
"""
TORCH_STYLE_INIT = '''"""Calls the hook as torch does."""
try:
    from . import _rocm_init
except ImportError:
    pass
else:
    _rocm_init.initialize()
from ._C import value
'''


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rocm")

    def rpath(entries):
        return ["-Wl,--disable-new-dtags", f"-Wl,-rpath,{entries}"]

    lzma = adder(folder / "librocm_sysdeps_liblzma.so.5", 1)
    hip = adder(folder / "libamdhip64.so.7", 10, lzma, flags=rpath("$ORIGIN/rocm_sysdeps/lib"))
    hipfile = adder(folder / "libhipfile.so.0", 100, lzma)
    blas = adder(
        folder / "libhipblas.so.3", 1000, hip, flags=rpath("$ORIGIN/../../_rocm_sdk_core/lib")
    )
    ops = adder(folder / "libops.so", 0, blas, hipfile)
    module = extension(folder, "_C", ops, flags=["-Wl,-rpath,$ORIGIN"])
    core = {
        f"lib/{hip.name}": hip,
        f"lib/{hipfile.name}": hipfile,
        f"lib/rocm_sysdeps/lib/{lzma.name}": lzma,
    }
    app = {
        "app/__init__.py": "from ._C import value",
        f"app/{module.name}": module,
        "app/libops.so": ops,
    }
    return SimpleNamespace(core=core, blas=blas, lzma=lzma, app=app, value=1112)


def amd_sdk(folder, built, family="", devices=(), version=VERSION):
    """`rocm` first. With a family, the older layout; with devices, the newer."""

    def part(name, package, files):
        files = {f"{package}/{path}": data for path, data in files.items()}
        return make_wheel(folder, name, files, version=version)

    libraries = f"rocm-sdk-libraries-{family}".rstrip("-")
    package = f"_{libraries.replace('-', '_')}"
    extras = {"libraries": libraries} | {f"device-{d}": f"rocm-sdk-device-{d}" for d in devices}
    metadata = [f"Requires-Dist: rocm-sdk-core=={version}"]
    for extra, name in extras.items():
        metadata += [
            f"Provides-Extra: {extra}",
            f'Requires-Dist: {name}=={version}; extra == "{extra}"',
        ]
    runtime = {"rocm_sdk/__init__.py": REGISTRY}
    return [
        make_wheel(folder, "rocm", runtime, version=version, tag="py3-none-any", metadata=metadata),
        part("rocm-sdk-core", "_rocm_sdk_core", {"__init__.py": "", **built.core}),
        part(libraries, package, {"__init__.py": "", f"lib/{built.blas.name}": built.blas}),
        *(part(f"rocm-sdk-device-{d}", package, {f"share/{d}.txt": d}) for d in devices),
    ]


@pytest.mark.parametrize("family", ["", "gfx94X-dcgpu"])
def test_pip_installs_the_sdk_and_the_unregistered_library_loads(tmp_path, built, repair, family):
    sdk = amd_sdk(tmp_path / "sdk", built, family)
    # AMD's `rocm` is an sdist, so it is not among the providers.
    result = repair(make_wheel(tmp_path, "app", built.app), *sdk[1:])
    assert requirements(result.wheel) == [f"rocm[libraries]=={VERSION}"]
    python = fresh_venv(tmp_path / "venv")
    pip_install(python, "--no-index", "--find-links", tmp_path / "sdk", result.wheel)
    value, mapped = evaluate([], VALUE, python=python)
    assert value == built.value
    assert [path.parts[-3] for path in mapped if "hipfile" in path.name] == ["_rocm_sdk_core"]


@pytest.mark.parametrize(
    ("ours", "theirs"), [("gfx94X-dcgpu", "gfx110X-all"), ("", "gfx1151"), ("gfx1151", "")]
)
def test_the_users_gpu_family_need_not_be_the_builders(tmp_path, built, repair, ours, theirs):
    result = repair(make_wheel(tmp_path, "app", built.app), *amd_sdk(tmp_path / "a", built, ours))
    site = install_into(tmp_path / "root", result.wheel, *amd_sdk(tmp_path / "b", built, theirs))
    assert evaluate([site], VALUE)[0] == built.value


def test_torchs_hook_is_used_and_a_stale_list_in_it_is_replaced(tmp_path, built, repair):
    sdk = amd_sdk(tmp_path / "sdk", built)
    stale = (
        "def initialize():\n    import rocm_sdk\n"
        "    rocm_sdk.initialize_process(preload_shortnames=['amdhip64', 'hipblas'])\n"
    )
    files = {**built.app, "app/__init__.py": TORCH_STYLE_INIT, "app/_rocm_init.py": stale}
    result = repair(make_wheel(tmp_path, "app", files), *sdk)
    assert result.hooked == ("app/_rocm_init.py",)
    assert "was replaced" in result.warnings[0]
    assert contents(result.wheel)["app/__init__.py"].decode() == TORCH_STYLE_INIT
    assert evaluate([install_into(tmp_path / "root", result.wheel, *sdk)], VALUE)[0] == built.value
    prodwheels("check", result.wheel, *sdk)

    again = repair(result.wheel, *sdk, output="again")
    assert (again.warnings, again.wheel.read_bytes()) == ((), result.wheel.read_bytes())
    # torch would swallow an ImportError raised while importing the hook.
    with pytest.raises(AssertionError, match="rocm-sdk-core, which is not installed"):
        evaluate([install_into(tmp_path / "bare", result.wheel)], VALUE)


@pytest.mark.parametrize(
    ("codes", "extras"),
    [
        (("gfx90a:xnack-", "gfx1030"), "libraries,device-gfx90a"),
        (("gfx11-generic",), "libraries,device-gfx1100,device-gfx1101"),
    ],
)
def test_device_extras_follow_the_gpu_code(tmp_path, built, repair, codes, extras):
    sdk = amd_sdk(tmp_path / "sdk", built, devices=("gfx90a", "gfx942", "gfx1100", "gfx1101"))
    kernels = hip_library(tmp_path / "libkernels.so", relabelled_bundle(*codes))
    wheel = make_wheel(tmp_path, "app", {**built.app, "app/libkernels.so": kernels})
    for providers in (sdk, sdk[1:]):
        assert repair(wheel, *providers).pins == (f"rocm[{extras}]=={VERSION}",)


def test_a_wheel_with_no_gpu_code_pins_the_kernels_of_the_libraries_it_opens(
    tmp_path, built, repair
):
    sdk = amd_sdk(tmp_path / "sdk", built, devices=("gfx90a", "gfx942"))
    wheel = make_wheel(tmp_path, "app", {"app/__init__.py": ""})
    for providers, name, extras in (
        (sdk, "hipblas", "libraries,device-gfx90a,device-gfx942"),
        (sdk[:-1], "hipblas", "libraries,device-gfx90a"),
        (sdk, "amdhip64", "libraries"),
    ):
        assert repair(wheel, *providers, dlopen=(name,)).pins == (f"rocm[{extras}]=={VERSION}",)


def test_the_pin_has_the_local_version_of_the_rocm_wheel(tmp_path, built, repair):
    selector = amd_sdk(tmp_path / "a", built, version=f"{VERSION}+mine")[0]
    result = repair(make_wheel(tmp_path, "app", built.app), selector, *amd_sdk(tmp_path, built)[1:])
    assert result.pins == (f"rocm[libraries]=={VERSION}+mine",)


def test_parts_of_two_sdks_are_not_mixed(tmp_path, built, repair):
    old, new = (amd_sdk(tmp_path / v, built, version=v) for v in ("7.9", "7.10"))
    with pytest.raises(InputError, match="different ROCm SDKs"):
        repair(make_wheel(tmp_path, "app", built.app), old[1], new[2])


def test_a_cuda_wheel_takes_nothing_from_a_rocm_sdk(tmp_path, built, repair):
    runtime = adder(tmp_path / "libcudart.so.13", 41)
    nvidia = make_wheel(
        tmp_path, "nvidia-cuda-runtime", {f"nvidia/cu13/lib/{runtime.name}": runtime}
    )
    ops = adder(tmp_path / "libops.so", 0, runtime, built.lzma)
    module = extension(tmp_path, "_C", ops)
    files = {
        "app/__init__.py": TORCH_STYLE_INIT,
        f"app/{module.name}": module,
        "app/libops.so": ops,
    }
    wheel = make_wheel(tmp_path, "app", files)
    result = repair(
        wheel, *amd_sdk(tmp_path / "sdk", built), nvidia, graft_from=(built.lzma.parent,)
    )
    assert requirements(result.wheel) == ["nvidia-cuda-runtime==1.0"]
    assert list(result.grafted.values()) == [built.lzma]
    assert "app/_rocm_init.py" not in contents(result.wheel)
    assert evaluate([install_into(tmp_path / "root", result.wheel, nvidia)], VALUE)[0] == 42
