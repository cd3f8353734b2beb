"""A resumed build must not keep what upstream fetched for an older pin."""

import zipfile

from support.building import CMAKE_PROJECT, RECIPE, Sample, write

DOWNLOAD = """
[[build]]
downloads = [{ name = "dep", folder = "dep", pin-files = "pin*.txt" }]
"""
# As torch treats NCCL: fetched only if its folder is absent, and built by a command of its own.
FETCH = """
    if(NOT EXISTS ${CMAKE_SOURCE_DIR}/dep)
      file(READ pin.txt pin)
      file(WRITE ${CMAKE_SOURCE_DIR}/dep/version ${pin})
    endif()
    add_custom_command(OUTPUT built COMMAND cp ${CMAKE_SOURCE_DIR}/dep/version built)
    add_custom_target(dep ALL DEPENDS built)
    install(FILES ${CMAKE_BINARY_DIR}/built DESTINATION sample)
"""


def test_the_wheel_has_the_version_that_is_pinned_or_supplied(tmp_path):
    sample = Sample(tmp_path).write()
    write(tmp_path, {"recipe/recipe.toml": RECIPE + DOWNLOAD})
    write(sample.project, {"CMakeLists.txt": CMAKE_PROJECT["CMakeLists.txt"] + FETCH})
    for file, version in (("pin.txt", "1"), ("pin.txt", "2"), ("dep/version", "3")):
        write(sample.project, {file: version})
        sample.build()
        with zipfile.ZipFile(next(sample.out.glob("*.whl"))) as wheel:
            assert wheel.read("sample/built").decode().strip() == version
