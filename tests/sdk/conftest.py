import shutil

import pytest

from sdk.kit import Sdk, make_prefix


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    return make_prefix(tmp_path_factory.mktemp("prefix"))


@pytest.fixture(scope="session")
def sdk(prefix, tmp_path_factory):
    """Made from a copy that is then deleted, so that no wheel can lean on its prefix."""
    folder = tmp_path_factory.mktemp("sdk")
    copy = shutil.copytree(prefix, folder / "rocm", symlinks=True)
    made = Sdk.make(copy, folder / "wheels")
    shutil.rmtree(copy)
    return made


@pytest.fixture(scope="session")
def installed(sdk, tmp_path_factory):
    """Every wheel, with the devel root not yet assembled. Tests must leave it so."""
    return sdk.install(tmp_path_factory.mktemp("venv"), "rocm[libraries,devel,profiler,device-all]")


@pytest.fixture
def own(installed, tmp_path):
    """The same, for a test to change."""
    return installed.copy(tmp_path / "venv")
