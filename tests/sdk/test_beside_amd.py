"""AMD's `rocm` owns the name rocm_sdk, and the tool is installed into the same environments."""

import sys
import sysconfig

from sdk.kit import Environment, sdk_arguments, write
from support.native import make_wheel
from support.repairing import adder, contents
from support.tools import REPO, fresh_venv, need, pip_install, run

THEIRS = {"rocm_sdk/__init__.py": "raise SystemExit('theirs')", "rocm_sdk/_loader.py": "theirs"}


def test_the_tool_installs_works_and_leaves_beside_a_foreign_rocm_sdk(tmp_path):
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, REPO)
    (tool,) = tmp_path.glob("prodwheels-*.whl")
    assert {name.split("/")[0].split("-")[0] for name in contents(tool)} == {"prodwheels"}

    python, environment = fresh_venv(tmp_path / "venv"), Environment(tmp_path / "venv")
    pip_install(python, "--no-index", "--no-deps", make_wheel(tmp_path, "rocm", THEIRS), tool)
    # Its requirements are borrowed from the environment that runs the tests.
    write(environment.site, {"borrowed.pth": sysconfig.get_path("purelib")})
    (environment.root / "bin/patchelf").symlink_to(need("patchelf"))
    adder(tmp_path / "rocm/lib/libamdhip64.so.7", 1)
    environment.script("prodwheels", *sdk_arguments(tmp_path / "rocm", tmp_path / "wheels"))
    made = contents(next(tmp_path.glob("wheels/rocm-*.whl")))
    assert made["rocm_sdk/_loader.py"] == contents(tool)["prodwheels/_data/rocm_sdk/_loader.py"]

    (environment.site / "borrowed.pth").unlink()
    run(sys.executable, "-m", "pip", "--python", python, "uninstall", "-y", "prodwheels")
    assert not (environment.site / "prodwheels").exists()
    left = (environment.site / "rocm_sdk").iterdir()
    assert {f"rocm_sdk/{path.name}": path.read_text() for path in left} == THEIRS
