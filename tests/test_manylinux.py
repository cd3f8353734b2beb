import pytest

from prodwheels import manylinux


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
