"""The loader model, against the real ld.so."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from prodwheels.binary import Elf, read_elf
from prodwheels.linkage import DiskFiles, Library, Loader, WheelFiles, by_name, closure
from support.tools import need, run

# Opens each argument, then lists what is mapped, in the order of mapping.
DRIVER = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
static int show(struct dl_phdr_info *info, size_t size, void *data) {
    return puts(info->dlpi_name) < 0;
}
int main(int count, char **paths) {
    for (int i = 1; i < count; i++) puts(dlopen(paths[i], RTLD_NOW) ? "loaded" : "failed");
    return dl_iterate_phdr(show, NULL);
}
"""
NAMES = ["liba.so", "libb.so", "libc1.so", "libd.so"]
FOLDERS = ["p", "p/lib", "q"]
ENTRIES = [
    "$ORIGIN",
    "${ORIGIN}/lib",
    "$ORIGIN/..",
    "$ORIGIN/../q",
    "$ORIGIN/../p",
    "$ORIGIN/no/..",
]
BY_PATH = "$ORIGIN/../q/libd.so"


class Spec(NamedTuple):
    soname: str | None = "own"
    needs: tuple = ()
    search: tuple = ()
    runpath: bool = False


specs = st.builds(
    Spec,
    soname=st.sampled_from(["own", "own", "own", None, *NAMES[:2]]),
    needs=st.lists(st.sampled_from([*NAMES, *NAMES, BY_PATH]), max_size=2, unique=True),
    search=st.lists(st.sampled_from(ENTRIES), max_size=4, unique=True),
    runpath=st.booleans(),
)
paths = st.sampled_from([f"{folder}/{name}" for folder in FOLDERS for name in NAMES])


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loader")
    (folder / "driver.c").write_text(DRIVER)
    (folder / "empty.c").write_text("")
    run(need("gcc"), "driver.c", "-o", "driver", "-ldl", cwd=folder)
    run(need("gcc"), "-c", "empty.c", cwd=folder)
    for index, name in enumerate([*NAMES, BY_PATH]):
        run(need("ld"), "-shared", "empty.o", "-soname", name, "-o", f"stub{index}", cwd=folder)
    return folder


def link(tools, path, spec):
    path.parent.mkdir(parents=True, exist_ok=True)
    soname = path.name if spec.soname == "own" else spec.soname
    run(
        *("ld", "-shared", "empty.o", "-o", path),
        *(["-soname", soname] if soname else []),
        *(f"stub{[*NAMES, BY_PATH].index(name)}" for name in spec.needs),
        *(["-rpath", ":".join(spec.search)] if spec.search else []),
        "--enable-new-dtags" if spec.runpath else "--disable-new-dtags",
        cwd=tools,
    )
    with path.open("rb") as file:
        return read_elf(file)


def play(loader, opened):
    outcomes = []
    for path in opened:
        failed = loader.rehearse(path).missing
        outcomes.append("failed" if failed else "loaded")
        if not failed:
            loader.load(path)
    return outcomes, [library.path for library in loader.loaded]


def chain(middle_has_runpath):
    """RPATH is inherited, but not by a library that has a RUNPATH."""
    return {
        "p/liba.so": Spec(needs=["libb.so"], search=["$ORIGIN/../q"]),
        "q/libb.so": Spec(needs=["libd.so"], search=["$ORIGIN/no/.."], runpath=middle_has_runpath),
        "q/libd.so": Spec(),
    }


@settings(max_examples=120, deadline=None, derandomize=True, database=None)
@given(
    graph=st.dictionaries(paths, specs, min_size=5, max_size=9),
    picks=st.lists(st.integers(0, 8), min_size=2, max_size=5),
    library_path=st.sampled_from([[], [], ["q"], ["p/lib", "p"]]),
)
@example(graph=chain(False), picks=[0], library_path=[])
@example(graph=chain(True), picks=[0, 2, 0], library_path=[])
def test_model_agrees_with_the_real_loader(tools, graph, picks, library_path):
    with tempfile.TemporaryDirectory() as folder:
        site = Path(folder).resolve() / "site-packages"
        elves = {path: link(tools, site / path, spec) for path, spec in graph.items()}
        opened = [list(graph)[pick % len(graph)] for pick in picks]
        absolute = [str(site / path) for path in opened]
        folders = [str(site / name) for name in library_path]

        env = {"LD_LIBRARY_PATH": ":".join(folders)}
        lines = run(tools / "driver", *absolute, env=env).stdout.splitlines()
        outcomes = lines[: len(opened)]
        mapped = [Path(line).resolve() for line in lines if line.startswith(str(site))]

        on_disk = play(Loader(DiskFiles(), library_path=folders), absolute)
        assert on_disk == (outcomes, [str(path) for path in mapped])
        in_wheels = play(Loader(WheelFiles(elves), library_path=library_path), opened)
        assert in_wheels == (outcomes, [str(path.relative_to(site)) for path in mapped])


def elf(name, *needed, machine="x86_64", **fields):
    return Elf(machine, "shared", dynamic=True, soname=name, needed=needed, **fields)


def test_a_library_for_another_machine_is_passed_over():
    files = WheelFiles(
        {
            "p/top.so": elf(None, "liba.so", "libc.so.6", runpath=("$ORIGIN/arm", "$ORIGIN")),
            "p/arm/liba.so": elf("liba.so", machine="aarch64"),
            "p/liba.so": elf("liba.so"),
        }
    )
    load = Loader(files, external=lambda name: name == "libc.so.6").load("p/top.so")
    assert [link.via for link in load.links] == ["runpath", "external"]
    assert [library.path for library in load.dependencies_first()] == ["p/liba.so", "p/top.so"]


def test_closure_puts_dependencies_first_and_survives_cycles_and_depth():
    depth = 3000
    libraries = [Library(f"p/lib{i}.so", elf(f"lib{i}.so", f"lib{i + 1}.so")) for i in range(depth)]
    libraries.append(Library(f"p/lib{depth}.so", elf(f"lib{depth}.so", "lib0.so", "libgone.so")))
    found = closure(libraries[:1], by_name(libraries))
    assert found.libraries == libraries[::-1]
    assert found.unresolved == {"libgone.so": libraries[-1:]}
