"""A tiny C project with inputs of every kind, and a model of what a build of it must give.

Each input is a mark such as `<header 0007>`, which ends up in the wheel. An edit keeps the file's
size and date, so that only its contents tell.
"""

import itertools
import multiprocessing
import os
import re
import shutil
import sys
import zipfile
from pathlib import Path
from textwrap import dedent

import prodwheels.pipeline  # noqa: F401 (imported once, not in every child)
from prodwheels.cli import main
from support.native import compile_library
from support.tools import need, run

BACKEND = """
    import glob, os, subprocess, zipfile

    def killed_if(stage):
        if os.environ.get("TEST_KILL_AT") == stage:
            os.kill(int(os.environ["TEST_BUILD_PID"]), 9)
            os._exit(1)

    def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
        tag = subprocess.check_output(["git", "describe", "--tags"], text=True).strip()
        # As real projects do, it edits a source file, and writes a file for each module.
        with open("tiny/__init__.py", "a") as file:
            file.write(f"# <tag {tag}> <variable {os.environ['FLAVOUR']}>\\n")
        names = sorted(name[:-2] for name in glob.glob("*.c"))
        for name in names:
            open(f"tiny/{name}.txt", "w").close()
        libraries = os.environ["LIBRARY_PATH"]
        os.makedirs("build", exist_ok=True)
        with open("build/build.ninja", "w") as file:
            print("rule cc\\n command = gcc -fPIC -MD -MF $out.d -c $in -o $out", file=file)
            print(" depfile = $out.d\\n deps = gcc", file=file)
            print("rule ld\\n command = gcc -shared $in -o $out $LINK_LIBRARIES", file=file)
            for name in names:
                print(f"build {name}.o: cc ../{name}.c", file=file)
            print("build libtiny.so: ld", *(f"{name}.o" for name in names), file=file)
            print(f" LINK_LIBRARIES = -lstatic -lgrafted '-Wl,-rpath,{libraries}'", file=file)
        killed_if("before")
        subprocess.run(["ninja", "-C", "build"], check=True)
        killed_if("after")
        name, info = "tiny-1.0-py3-none-linux_x86_64.whl", "tiny-1.0.dist-info"
        with zipfile.ZipFile(os.path.join(wheel_directory, name), "w") as wheel:
            for file in sorted(glob.glob("tiny/*")):
                wheel.write(file)
            wheel.write("build/libtiny.so", "tiny/libtiny.so")
            metadata = "Metadata-Version: 2.1\\nName: tiny\\nVersion: 1.0\\n"
            wheel.writestr(f"{info}/METADATA", metadata)
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nTag: py3-none-linux_x86_64\\n")
            wheel.writestr(f"{info}/RECORD", "")
        return name
"""
PYPROJECT = """
    [build-system]
    requires = []
    build-backend = "backend"
    backend-path = ["."]
    [project]
    name = "tiny"
    version = "1.0"
"""
RECIPE = """
    schema = 1
    name = "tiny"
    source.path = "{recipe_dir}/../checkout"
    [[build]]
    prepare = [["{recipe_dir}/prepare.sh"]]
    env.SETTING = "<setting 0000>"
"""
PREPARE = """\
    #!/bin/sh
    [ "$(printenv TEST_KILL_AT)" != prepare ] || { kill -9 "$(printenv TEST_BUILD_PID)"; exit 1; }
    echo "// prepared" >>vendor/vendor.h
    echo "<script 0000> $SETTING <exported $EXPORTED>" | cat - "${0%/*}/data" >tiny/prepared
"""
MAIN = """
    #include <outside.h>
    #include "own.h"
    #include "chosen.h"
    #include "vendor/vendor.h"
    const char *in_static(void), *in_grafted(void);
    const char *marks[] = {"<source 0000>", OUTSIDE, OWN, CHOSEN, VENDOR};
    const char *linked(int which) { return which ? in_static() : in_grafted(); }
"""
# The file that holds each mark.
MARKED = {
    "source": "checkout/main.c",
    "header": "checkout/own.h",
    "python": "checkout/tiny/__init__.py",
    "vendor": "checkout/vendor/vendor.h",
    "outside": "include/outside.h",
    "script": "recipe/prepare.sh",
    "data": "recipe/data",
    "setting": "recipe/recipe.toml",
}
OTHER_EDITS = (
    *("retag", "export", "set_variable", "replace_static", "replace_grafted", "rename"),
    *("retarget_link", "link_folder", "hide_header", "need_newer_glibc"),
)
EDITS = (*MARKED, *OTHER_EDITS)


class Tiny:
    def __init__(self, folder):
        self.folder, self.checkout, self.out = folder, folder / "checkout", folder / "out"
        self.step = folder / "work/cpu-release/tiny"
        self._numbers = (f"{number:04}" for number in itertools.count(1))
        self.expected = dict.fromkeys([*MARKED, "chosen"], "0000")
        self.env = {
            "PATH": f"{Path(need('ninja')).parent}:{os.environ['PATH']}",
            "CPATH": f"{folder}/earlier:{folder}/include",
            "LIBRARY_PATH": f"{folder}/lib",
        }
        files = {
            "checkout/backend.py": BACKEND,
            "checkout/pyproject.toml": PYPROJECT,
            "checkout/main.c": MAIN,
            "checkout/other.c": "int other;",
            "checkout/own.h": '#define OWN "<header 0000>"',
            "checkout/0000.h": '#define CHOSEN "<chosen 0000>"',
            "checkout/0001.h": '#define CHOSEN "<chosen 0001>"',
            "checkout/vendor/vendor.h": '#define VENDOR "<vendor 0000>"',
            "checkout/tiny/__init__.py": "# <python 0000>",
            "include/outside.h": '#define OUTSIDE "<outside 0000>"',
            "earlier/unused.h": "",
            "recipe/recipe.toml": RECIPE,
            "recipe/prepare.sh": PREPARE,
            "recipe/data": "<data 0000>",
        }
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(dedent(text) + "\n")
        (folder / "recipe/prepare.sh").chmod(0o755)
        (self.checkout / "chosen.h").symlink_to("0000.h")
        self.git("init")
        self.git("add", ".")
        self.git("commit", "-m", "Start")
        for edit in ("retag", "export", "set_variable", "replace_static", "replace_grafted"):
            self.edit(edit)

    def git(self, *words):
        identity = ("-c", "user.name=tests", "-c", "user.email=tests@example.invalid")
        return run(need("git"), *identity, *words, cwd=self.checkout).stdout

    def edit(self, name):
        if name not in MARKED:
            getattr(self, name)()
            return
        file, hiding = self.folder / MARKED[name], self.folder / "earlier/outside.h"
        file = hiding if name == "outside" and hiding.exists() else file
        text = re.sub(rf"<{name} \d+>", f"<{name} {self._new(name)}>", file.read_text())
        overwrite(file, text.encode())

    def _new(self, name):
        self.expected[name] = next(self._numbers)
        return self.expected[name]

    def retag(self):
        if "tag" in self.expected:
            self.git("tag", "--delete", self.expected["tag"])
        self.git("tag", self._new("tag"))

    def export(self):
        self.env["EXPORTED"] = self._new("exported")

    def set_variable(self):
        self.env["FLAVOUR"] = self._new("variable")

    def replace_static(self):
        source = self.folder / "static.c"
        source.write_text(self._library_source("static"))
        run(need("gcc"), "-fPIC", "-c", source.name, cwd=self.folder)
        run(need("ar"), "rcsD", "new.a", "static.o", cwd=self.folder)
        overwrite(self.folder / "lib/libstatic.a", (self.folder / "new.a").read_bytes())

    def replace_grafted(self):
        source = self._library_source("grafted")
        new = compile_library(self.folder / "new.so", source, soname="libgrafted.so")
        overwrite(self.folder / "lib/libgrafted.so", new.read_bytes())

    def _library_source(self, name):
        return f'const char *in_{name}(void) {{ return "<{name} {self._new(name)}>"; }}'

    def rename(self):
        (old,) = self.checkout.glob("other*.c")
        old.rename(self.checkout / f"other{next(self._numbers)}.c")

    def retarget_link(self):
        self.expected["chosen"] = f"{1 - int(self.expected['chosen']):04}"
        (self.checkout / "chosen.h").unlink()
        (self.checkout / "chosen.h").symlink_to(f"{self.expected['chosen']}.h")

    def link_folder(self):
        """A tracked folder becomes a link to the user's own copy of it, or the reverse."""
        vendor = self.checkout / "vendor"
        if vendor.is_symlink():
            mine = vendor.resolve()
            vendor.unlink()
            shutil.copytree(mine, vendor)
        else:
            vendor.symlink_to(vendor.rename(self.folder / f"mine{next(self._numbers)}"))

    def hide_header(self):
        """A header with an old date appears earlier in the search path, or goes again."""
        hiding = self.folder / "earlier/outside.h"
        if hiding.exists():
            hiding.unlink()
            text = (self.folder / MARKED["outside"]).read_text()
            self.expected["outside"] = re.search(r"\d+", text)[0]
        else:
            hiding.write_text(f'#define OUTSIDE "<outside {self._new("outside")}>"\n')
            os.utime(hiding, (1, 1))

    def need_newer_glibc(self):
        """This changes the wheel's tag, one way or the other."""
        file = self.checkout / "newer.c"
        if file.exists():
            file.unlink()
        else:
            file.write_text('void *dlopen(const char *, int); void *f() { return dlopen("a", 1); }')

    def build(self, *flags, kill_at="", work="work", out="out"):
        """Run `prodwheels build` in a fork, which saves starting Python. Returns what it said."""
        said = self.folder / "said"

        def child():
            os.environ.update(self.env)
            if kill_at:
                os.environ.update(TEST_KILL_AT=kill_at, TEST_BUILD_PID=str(os.getpid()))
            os.chdir(self.folder)
            sys.stdout = sys.stderr = said.open("w", buffering=1)
            arguments = ["--targets=cpu", f"--work-dir={work}", f"--output-dir={out}"]
            sys.exit(main(["build", "./recipe", *arguments, *map(str, flags)]))

        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        process.join()
        self.status = process.exitcode
        return said.read_text()

    def build_and_check(self, *flags, **options):
        before = self.users_files()
        said = self.build(*flags, **options)
        assert self.users_files() == before
        assert self.status == 0, said
        data = b"".join(self.members(options.get("out", "out")).values())
        marks = set(re.findall(r"<([a-z]+) (\d{4})>", data.decode("latin-1")))
        assert marks == set(self.expected.items())
        return said

    def members(self, out="out"):
        (wheel,) = (self.folder / out).glob("tiny-*.whl")
        with zipfile.ZipFile(wheel) as archive:
            return {name: archive.read(name) for name in archive.namelist()}

    def users_files(self):
        """The state of every file outside the folders that builds were given."""
        found = {}
        for parent, folders, files in os.walk(self.folder):
            folders[:] = [name for name in folders if not re.match(r"(work|out|cpu-rel)", name)]
            for path in (Path(parent, name) for name in files):
                if path.name != "said" and path.suffix != ".whl":
                    found[path] = path.lstat().st_ctime_ns
        return found

    def objects(self):
        return {path.stem: path.stat().st_mtime_ns for path in self.step.glob("src/build/*.o")}


def overwrite(file, data):
    file.parent.mkdir(exist_ok=True)
    if not file.exists():
        file.touch()
    status = file.stat()
    file.write_bytes(data)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
