import sys

import pytest
from auditwheel.architecture import Architecture
from auditwheel.libc import Libc
from auditwheel.policy import WheelPolicies

from prodwheels import manylinux
from prodwheels.errors import ProdwheelsError


@pytest.mark.parametrize(
    ("needs", "tag"),
    [
        ([], "manylinux_2_5"),
        (["GLIBC_2.14", "GOMP_4.5", "hip_6.0", "libamdhip64.so.6"], "manylinux_2_17"),
        (["GLIBC_2.17", "GLIBCXX_3.4.30"], "manylinux_2_35"),
        (["GLIBC_2.25"], "manylinux_2_26"),
        (["GLIBC_ABI_DT_RELR"], "manylinux_2_36"),
        (["libmvec.so.1"], "manylinux_2_24"),
        (["GLIBC_2.38", "GLIBCXX_3.4.35"], "manylinux_2_43"),
        (["GLIBC_2.99"], "manylinux_2_99"),
        (["GLIBC_2.17", "GLIBCXX_3.4.99"], "linux"),
        (["GLIBC_PRIVATE"], "linux"),
    ],
)
def test_platform_tag_is_the_widest_true_one(needs, tag):
    assert manylinux.platform_tag(needs) == f"{tag}_x86_64"


def test_an_architecture_starts_at_its_first_policy():
    assert manylinux.platform_tag([], "aarch64") == "manylinux_2_17_aarch64"


@pytest.mark.parametrize(
    ("tag", "expected"),
    [
        ("manylinux_2_28_x86_64", ((2, 28), "x86_64")),
        ("manylinux2014_aarch64", ((2, 17), "aarch64")),
        ("linux_x86_64", (None, "x86_64")),
        ("musllinux_1_2_x86_64", (None, "x86_64")),
        ("any", (None, "")),
        ("win_amd64", (None, "")),
    ],
)
def test_parse_tag(tag, expected):
    assert manylinux.parse_tag(tag) == expected


def test_system_libraries():
    names = ["libstdc++.so.6", "ld-linux-x86-64.so.2", "libgomp.so.1", "libcuda.so.1"]
    assert [manylinux.is_system_library(name) for name in names] == [True, True, False, False]


@pytest.mark.parametrize("architecture", [Architecture.x86_64, Architecture.aarch64])
def test_we_read_the_policy_file_as_auditwheel_does(architecture):
    theirs = [p for p in WheelPolicies(libc=Libc.GLIBC, arch=architecture) if "many" in p.name]
    assert len(theirs) > 10
    first = {}
    for policy in reversed(theirs):  # Oldest first.
        versions = [f"{f}_{v}" for f, listed in policy.symbol_versions.items() for v in listed]
        for need in (*versions, *policy.whitelist):
            first.setdefault(need, policy.name)
    assert {need: manylinux.platform_tag([need], architecture.value) for need in first} == first
    assert manylinux.system_libraries() == {name for p in theirs for name in p.whitelist}
    for library, symbols in theirs[-1].blacklist.items():
        assert symbols <= manylinux.symbol_floors(library).keys()
    assert manylinux.symbol_floors("libz.so.1")["uncompress2"] == (2, 34)


@pytest.mark.parametrize("text", [None, "", "[]", '{"a": 1}', '[{"name": "manylinux_2_17"}]'])
def test_a_policy_file_of_another_shape_is_a_clear_error(tmp_path, monkeypatch, text):
    (tmp_path / "auditwheel/policy").mkdir(parents=True)
    (tmp_path / "auditwheel/__init__.py").touch()
    if text is not None:
        (tmp_path / "auditwheel/policy/manylinux-policy.json").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "auditwheel")
    manylinux._policies.cache_clear()
    with pytest.raises(ProdwheelsError, match="cannot read auditwheel's manylinux policies"):
        manylinux.platform_tag([])
