"""What gets fuzzed, by hypothesis in CI and by atheris outside it.

A target takes bytes. It may end in one of our own errors, and in no other.
"""

import io
import json
import struct
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

from prodwheels.archive import WheelReader, pack
from prodwheels.check import check_wheels, coverage_of
from prodwheels.diff import compare, summarize
from prodwheels.errors import ProdwheelsError
from prodwheels.repair import RepairOptions, repair_wheel
from prodwheels.scan.evidence import Rule
from prodwheels.scan.file import scan_file
from prodwheels.targets import parse_targets
from support import gpu_code
from support.native import compile_library, make_wheel

RULES = {"feature": [Rule("*", text=("dlopen",), kernel=("never there",))]}
GPUS = parse_targets("gfx90a,sm_80")
WHEEL_NAME = "app-1.0-py3-none-manylinux_2_17_x86_64.whl"
# The first byte of an input to `member` picks one of these, and the rest replaces its content.
MEMBERS = (
    "app/_C.so",
    "app/libk.so.1",
    "app/__init__.py",
    "_app_preload/__init__.py",
    "app/k_gfx90a.kpack",
    "app-1.0.dist-info/METADATA",
    "app-1.0.dist-info/WHEEL",
)

_SMALL = ["-Wl,-z,noseparate-code,-z,norelro,-z,max-page-size=4096,--build-id=none", "-s"]
_OPENS = 'void *dlopen(const char *, int); void *f(void) { return dlopen("liba.so", 2); }'
_INIT = """\
"A docstring"
import ctypes, rocm_sdk
ctypes.CDLL("libk.so.1", ctypes.RTLD_GLOBAL)
rocm_sdk.initialize_process(preload_shortnames=["v"])
"""
_METADATA = ["Requires-Dist: vendor[a]>=1; python_version > '3'", "Provides-Extra: device-gfx90a"]


class Fuzzing:
    """`seeds` has sound inputs for each target, which is the method of that name."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        code = b"\x7fELF" + bytes(12)
        bundle = gpu_code.relabelled_bundle("gfx90a", "gfx942:xnack+", code=code)
        packed = [gpu_code.compressed(bundle, v, m) for v in (1, 2, 3) for m in ("zlib", "zstd")]
        fatbin = plain_fatbin(80, 90)
        reference = gpu_code.kpack_reference("libk.so", "k_@GFXARCH@.kpack")
        kpack = gpu_code.kpack({"libk.so#0": {"gfx90a": 1, "gfx942": 2}})

        vendor = compile_library(folder / "libv.so.1", "int v;", flags=_SMALL)
        options = {"source": _OPENS, "flags": _SMALL, "needs": [vendor]}
        hip = gpu_code.hip_library(folder / "libk.so.1", packed[1], **options)
        cuda = gpu_code.cuda_library(folder / "libc1.so", fatbin, **options)
        options |= {"source": "extern int v; int PyInit__C(void) { return v; }"}
        options |= {"needs": [hip, vendor], "flags": [*_SMALL, "-Wl,-rpath,$ORIGIN:/build"]}
        module = gpu_code.embedding(folder / "_C.so", ".rocm_kpack_ref", [reference], **options)
        self.vendor = make_wheel(folder, "vendor", {"vendor/libv.so.1": vendor})
        files = {MEMBERS[0]: module, MEMBERS[1]: hip, MEMBERS[2]: _INIT, MEMBERS[4]: kpack}
        built = make_wheel(folder / "built", "app", files, metadata=_METADATA)
        with zipfile.ZipFile(repair_wheel(built, [self.vendor], folder / "built").wheel) as wheel:
            self.files = {name: wheel.read(name) for name in MEMBERS}
        self.files[MEMBERS[0]] = module.read_bytes()  # It still needs patchelf.

        small = make_wheel(folder / "small", "app", {"app/é.py": "x = 1\n" * 9, "app/k": kpack})
        libraries = [path.read_bytes() for path in (hip, cuda, module)]
        self.seeds = {
            "archive": [small.read_bytes(), _streamed(small)],
            "binary": [*libraries, bundle, *packed, fatbin, kpack],
            "member": [bytes([index]) + self.files[name] for index, name in enumerate(MEMBERS)],
        }

    def archive(self, data: bytes) -> None:
        path = self.folder / WHEEL_NAME
        path.write_bytes(data)
        with suppress(ProdwheelsError), WheelReader(path) as reader:
            problems = reader.problems()
            files = {member.name: reader.read(member) for member in reader.members}
            if not problems:  # Then pip's reader must see the same.
                # ISA-L accepts some incomplete Huffman codes that zlib does not.
                with zipfile.ZipFile(path) as peer, suppress(zlib.error):
                    names = [name for name in peer.namelist() if not name.endswith("/")]
                    assert files == {name: peer.read(name) for name in names}

    def binary(self, data: bytes) -> None:
        with suppress(ProdwheelsError):
            contents = scan_file(io.BytesIO(data), "librocblas.so", evidence=RULES, deep=True)
            json.dumps(contents.to_json())
            coverage_of(contents, GPUS)
            for binary in contents.binaries:
                list(binary.symbols.exported() if binary.symbols else ())

    def member(self, data: bytes) -> None:
        """A sound archive with one spoilt member, through pack, check, diff and repair."""
        name = MEMBERS[data[0] % len(MEMBERS)] if data else MEMBERS[0]
        for member, content in {**self.files, name: data[1:]}.items():
            (self.folder / "unpacked" / member).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / "unpacked" / member).write_bytes(content)
        try:
            wheel = pack(self.folder / "unpacked", self.folder / "packed", threads=1)
        except ProdwheelsError:
            return
        json.dumps(check_wheels([wheel, self.vendor], require=RULES, evidence=RULES).to_json())
        with suppress(ProdwheelsError):
            compare(summarize([self.vendor], evidence={}), summarize([wheel], evidence={}))
        with suppress(ProdwheelsError):
            options = RepairOptions(allow_external=("*",))
            repaired = repair_wheel(wheel, [self.vendor], self.folder / "out", options).wheel
            with WheelReader(repaired) as reader:
                assert reader.problems() == []
            repaired.unlink()
        wheel.unlink()


def _streamed(wheel: Path) -> bytes:
    """The same files with data descriptors and ZIP64 fields."""

    class Pipe(io.BytesIO):
        def seek(self, *arguments):
            raise OSError

    with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(pipe := Pipe(), "w") as target:
        for name in source.namelist():
            with target.open(name, "w", force_zip64=True) as member:
                member.write(source.read(name))
    return pipe.getvalue()


def plain_fatbin(*numbers: int) -> bytes:
    """A cubin of a few bytes for each sm number: nvcc's are too large to mutate well."""
    code = b"\x7fELF.text.kernel"
    header = struct.Struct("<H2xIQI8xI8xQ8xQ")
    body = b"".join(header.pack(2, header.size, len(code), 0, n, 0, 0) + code for n in numbers)
    return struct.pack("<4sHHQ", b"\x50\xed\x55\xba", 1, 16, len(body)) + body
