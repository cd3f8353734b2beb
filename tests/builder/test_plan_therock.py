"""TheRock's documented command lines."""

import json
import sys

import pytest

from prodwheels.builder.install_rocm import install_rocm
from prodwheels.errors import InputError
from support.native import make_wheel
from support.planning import (
    isolate,
    options_of,
    plan_of_command,
    toolchain,
    torch_files,
    write_files,
)
from support.tools import fresh_venv, prodwheels

ALL = ["triton", "torch", "torchaudio", "torchvision", "apex"]
BUILD = ("build", "--output-dir", "out", "--pytorch-rocm-arch", "gfx942")


@pytest.fixture
def root(tmp_path, monkeypatch):
    isolate(monkeypatch, tmp_path)
    write_files(tmp_path / "pytorch", torch_files("2.10.0"))
    versions = {"pytorch_audio": "2.10.0a0", "pytorch_vision": "0.25.0", "apex": "1.10.0"}
    for folder, version in versions.items():
        write_files(tmp_path / folder, {"version.txt": version, "setup.py": ""})
    triton = {"setup.py": "", "python/triton/__init__.py": '__version__ = "3.6.0"'}
    write_files(tmp_path / "triton", triton)
    return tmp_path


def steps(*words):
    (variant,) = plan_of_command(*words).variants
    return {step.recipe.name: step for step in variant.steps}


def test_a_whole_ci_command_line(root):
    built = steps(
        *("build", "--install-rocm", "--pip-cache-dir", "pip_cache", "--clean", "--find-links", ""),
        *("--index-url", "https://index.invalid/gfx110X-all/", "--rocm-sdk-version", "==7.10.0"),
        *("--rocm-extras", "device-gfx942", "--no-pre", "--release-type", "nightly"),
        *("--output-dir", "wheels", "--pytorch-rocm-arch", "gfx942,gfx1201"),
        *("--version-suffix", "+rocm7.10.0a20251124"),
    )
    assert list(built) == ALL
    expected = {
        "USE_ROCM": "ON",
        "USE_KINETO": "ON",
        "USE_FLASH_ATTENTION": "ON",
        **dict.fromkeys(("USE_CUDA", "USE_MPI", "USE_NUMA"), "OFF"),
        "PYTORCH_ROCM_ARCH": "gfx942;gfx1201",
        "PYTORCH_BUILD_VERSION": "2.10.0+rocm7.10.0a20251124",
        "PYTORCH_BUILD_NUMBER": "1",
    }
    assert expected.items() <= built["torch"].env.items()
    assert built["torchaudio"].env["BUILD_VERSION"] == "2.10.0a0+rocm7.10.0a20251124"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ((), ALL),
        (("--no-build-triton", "--no-build-apex"), ALL[1:4]),
        (("--no-build-pytorch-audio", "--no-build-pytorch-vision"), ["triton", "torch", "apex"]),
        (("torch",), ["torch"]),
        (("torch", "--build-pytorch-vision"), ["torch", "torchvision"]),
        (("--root-checkout-dir", "apex", "--pytorch-dir", "pytorch"), ["torch"]),
        (("--root-checkout-dir", "apex", "--pytorch-audio-dir", "pytorch_audio"), ["torchaudio"]),
    ],
)
def test_which_projects_are_built(root, flags, expected):
    assert list(steps(*BUILD, *flags)) == expected


def test_the_script_looks_beside_itself(root, monkeypatch):
    monkeypatch.chdir(root / "apex")
    monkeypatch.setattr(sys, "argv", [str(root / "build_prod_wheels.py")])
    assert list(steps(*BUILD)) == ALL


def test_without_checkouts_only_our_own_flags_mean_the_canary(root, monkeypatch):
    monkeypatch.chdir(root / "apex")
    assert list(steps("plan", "--targets", "gfx942")) == ["canary"]
    with pytest.raises(InputError, match="nothing to build"):
        steps(*BUILD)
    with pytest.raises(InputError, match="--build-triton has no source"):
        steps(*BUILD, "--build-triton")


def test_targets_come_from_the_flag_then_the_environment(root, monkeypatch):
    monkeypatch.setenv("PYTORCH_ROCM_ARCH", "gfx1100,gfx1101")
    assert steps(*BUILD)["torch"].env["PYTORCH_ROCM_ARCH"] == "gfx942"
    plan = plan_of_command("build", "--output-dir", "out")
    assert plan.variants[0].steps[1].env["PYTORCH_ROCM_ARCH"] == "gfx1100;gfx1101"
    assert "from PYTORCH_ROCM_ARCH" in plan.warnings[0]


@pytest.mark.parametrize(
    ("sdk", "label"),
    [
        ("7.10.0a20251124", "rocm7.10.0a20251124"),
        ("7.10.0.dev0+efed3c", "devrocm7.10.0.dev0.efed3c"),
    ],
)
def test_the_version_suffix_follows_the_sdk(root, monkeypatch, sdk, label):
    isolate(monkeypatch, root, rocm=sdk)
    assert steps(*BUILD)["torchvision"].version == f"0.25.0+{label}"


def test_a_dev_release_has_its_commit_and_a_rebuild_its_number(root, monkeypatch):
    monkeypatch.setattr("prodwheels.source.checkout.head_commit", lambda _: "1a2b3c4d" * 5)
    assert steps(*BUILD, "--release-type", "dev")["torch"].version == (
        "2.10.0+git1a2b3c4d.rocm7.10.0"
    )
    torch = steps(*BUILD, "--pytorch-build-number", "2")["torch"]
    assert torch.version == torch.env["PYTORCH_BUILD_VERSION"] + ".post2"


def test_feature_flags_and_variables(root, monkeypatch):
    monkeypatch.setenv("USE_KINETO", "OFF")
    env = steps(*BUILD, "--no-enable-pytorch-flash-attention")["torch"].env
    assert {env[f"USE_{n}"] for n in ("KINETO", "FLASH_ATTENTION", "MEM_EFF_ATTENTION")} == {"OFF"}
    assert list(steps(*BUILD, "apex", "--enable-pytorch-flash-attention")) == ["apex"]


def test_the_libraries_of_amds_sdk_are_used_only_if_it_has_them(root, monkeypatch):
    sdk = root / "sdk"
    isolate(monkeypatch, root, prefix=sdk)
    assert not {"BLAS", "LDFLAGS"} & set(steps(*BUILD)["torch"].env)

    write_files(sdk, {"lib/rocm_sysdeps/lib/libz.so": "", "lib/host-math/lib/libblas.so": ""})
    monkeypatch.setenv("CXXFLAGS", "-g")
    env = steps(*BUILD)["torch"].env
    assert (env["BLAS"], env["OpenBLAS_HOME"]) == ("OpenBLAS", f"{sdk}/lib/host-math")
    assert env["CXXFLAGS"].startswith(f"-g -I{sdk}/lib/rocm_sysdeps/include")


def test_install_rocm_installs_the_sdk_whose_targets_are_then_the_default(tmp_path, monkeypatch):
    isolate(monkeypatch, tmp_path)
    wheels, python = tmp_path / "wheels", fresh_venv(tmp_path / "venv")
    extras = [f"Provides-Extra: {name}" for name in ("libraries", "devel", "device-gfx942")]
    extras.append("Requires-Dist: device; extra == 'device-gfx942'")
    make_wheel(wheels, "device", {"device.py": ""}, tag="py3-none-any")
    for version in ("0.1.0", "7.9.0", "7.10.0a1"):
        main = f"import sys; print({{'version': '{version}', 'targets': 'gfx942'}}[sys.argv[1]])"
        files = {"rocm_sdk/__main__.py": main}
        make_wheel(wheels, "rocm", files, version=version, tag="py3-none-any", metadata=extras)
    with pytest.raises(InputError, match="no targets"):
        plan_of_command("plan", "--python", python)

    result = prodwheels(
        *("install-rocm", "--python", python, "--find-links", wheels, "--json"),
        *("--rocm-extras", "device-gfx942", "--pip-cache-dir", tmp_path / "pip"),
        env={"PIP_NO_INDEX": "1"},
    )

    assert json.loads(result.stdout)["version"] == "7.10.0a1"
    assert list(python.parent.parent.glob("lib/*/site-packages/device.py"))
    assert plan_of_command("plan", "--python", python).to_json()["variants"][0]["targets"] == [
        "gfx942"
    ]


def test_a_resumed_build_does_not_reinstall_the_sdk(tmp_path, monkeypatch):
    isolate(monkeypatch, tmp_path)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    python = fresh_venv(tmp_path / "venv")
    for family in ("one", "other"):
        files = {"rocm_sdk/__main__.py": f"print('{family}')"}
        make_wheel(tmp_path / family, "rocm", files, version="7.9.0", tag="py3-none-any")

    def installed_from(folder):
        args = options_of(
            *BUILD, "--python", python, "--find-links", folder, "--pip-cache-dir", "pip"
        )
        said = install_rocm(args, print, afresh=False)
        (file,) = tmp_path.glob("venv/lib/*/site-packages/rocm_sdk/__main__.py")
        return said, file.stat().st_mtime_ns

    assert installed_from("one") == installed_from("one")
    assert installed_from("other")[0] == "other"


def test_the_sdk_just_installed_comes_before_rocm_path(root, monkeypatch):
    monkeypatch.setenv("ROCM_PATH", "/opt/rocm")
    monkeypatch.setattr(
        "prodwheels.toolchain.find_rocm",
        lambda prefix, python, env: toolchain("rocm", "7.0", env.get("ROCM_PATH", "/wheels")),
    )
    assert steps(*BUILD)["torch"].env["ROCM_SOURCE_DIR"] == "/opt/rocm"
    assert steps(*BUILD, "--install-rocm")["torch"].env["ROCM_SOURCE_DIR"] == "/wheels"


def test_install_rocm_refuses_a_bad_version_before_it_installs():
    result = prodwheels("install-rocm", "--rocm-sdk-version", "latest", status=2)
    assert "--rocm-sdk-version '==" in result.stderr
