"""Programs and build files, which fail only when they are used."""

import pytest

from prodwheels.repair import repair_wheel
from support.native import compile_library
from support.repairing import install_into
from support.tools import need, run


def test_a_program_with_no_execute_bit_warns_until_it_is_repaired(tmp_path, wheel, check):
    (tmp_path / "as.c").write_text("int main(void) { return 7; }")
    run(need("gcc"), "-o", tmp_path / "as", tmp_path / "as.c")
    library = compile_library(tmp_path / "libx.so").read_bytes()
    check([wheel("app", {"app/bin/as": tmp_path / "as", "app/libx.so": library})])

    faulty = wheel("app", {"app/bin/as": (tmp_path / "as").read_bytes()})
    assert check([faulty], "warning not-executable").findings[0].file == "app/bin/as"
    repaired = repair_wheel(faulty, [], tmp_path / "out").wheel
    check([repaired])
    run(install_into(tmp_path / "root", repaired) / "app/bin/as", status=7)


@pytest.mark.parametrize(
    ("name", "text", "path"),
    [
        ("XTargets.cmake", 'INTERFACE_LINK_LIBRARIES "c10;/opt/sdk/libb.so"', "/opt/sdk/libb.so"),
        ("XTargets.cmake", r'INTERFACE_LINK_LIBRARIES "\$<LINK_ONLY:/b/liba.a>"', "/b/liba.a"),
        ("XTargets.cmake", 'set(_IMPORT_PREFIX "/tmp/install")', "/tmp/install"),
        ("XConfig.cmake", "set(X_INCLUDE_DIRS /build/include)", "/build/include"),
        ("x.pc", "prefix=/tmp/install\nLibs: -L${prefix}/lib", "/tmp/install"),
        ("x.pc", "Cflags: -I/build/include", "/build/include"),
        ("XTargets.cmake", 'IMPORTED_LOCATION_RELEASE "${_IMPORT_PREFIX}/lib/libx.so"', None),
        ("XTargets.cmake", '# INTERFACE_LINK_LIBRARIES "/opt/sdk/libb.so"', None),
        ("XConfig.cmake", "find_library(B b HINTS /opt/sdk/lib)", None),
        ("FindX.cmake", 'set(X_DIR "/usr/local/x")', None),
        ("x.pc", "prefix=${pcfiledir}/../..\nURL: https://x.org/a/b\nLibs: -L/usr/lib", None),
    ],
)
def test_the_builders_paths_in_build_files(wheel, check, name, text, path):
    app = wheel("app", {f"app/share/{name}": text})
    for finding in check([app], *(["warning builder-path"] if path else [])).findings:
        assert finding.message.endswith(path)
