"""`sdk --targets`. The results are read with pyelftools and a parser that is not the product's."""

import io
import random
import shutil
import struct
import zlib

import pytest
import zstandard
from elftools.elf.elffile import ELFFile

from sdk.kit import Sdk, sdk_arguments, write
from support.gpu_code import code_object, compressed, hip_library, hipcc, relabelled_bundle
from support.native import compile_library
from support.repairing import contents, evaluate, install_into
from support.tools import need, prodwheels, prodwheels_json, run

MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
LINKS = {"librocrand.so.1": [], "librocfft.so.0": ["-Wl,-z,pack-relative-relocs"]}

# The table makes each code object large enough for its removal to show in the file's size.
# HIP's headers would take seconds to compile.
KERNELS = """
struct dim3 {{ unsigned x, y, z; }};
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
__attribute__((device)) int table_{n}[20000] = {{{n}, 2, 3}};
extern "C" __attribute__((global)) void kernel_{n}(int *value) {{ *value *= table_{n}[*value]; }}
static const char text_{n}[] = "host data {n}";
extern "C" int value_{n}() {{ static int calls; return text_{n}[10] - '0' + 10 * ++calls; }}
"""
# Stands in for HIP, and keeps what a real one would be handed.
RUNTIME = """
struct wrapper { int magic, version; const char *bundle; };
const char *registered[8];
int count;
void *__hipRegisterFatBinary(struct wrapper *wrapper) {
    registered[count++] = wrapper->bundle;
    return wrapper;
}
void __hipUnregisterFatBinary() {}
void __hipRegisterFunction() {}
void __hipRegisterVar() {}
void __hipPopCallConfiguration() {}
void hipLaunchKernel() {}
"""
LOAD = """
import ctypes, rocm_sdk, struct
rocm_sdk.preload_libraries("{name}")
hip, library = rocm_sdk._ALL_CDLLS.values()
bundles = []
for start in filter(None, (ctypes.c_void_p * 8).in_dll(hip, "registered")):
    if ctypes.string_at(start, 4) == b"CCOB":
        bundles.append(ctypes.string_at(start, ctypes.c_uint32.from_address(start + 8).value).hex())
        continue
    at, end = start + 32, 0
    for _ in range(ctypes.c_uint64.from_address(start + 24).value):
        offset, size, length = struct.unpack("<3Q", ctypes.string_at(at, 24))
        at, end = at + 24 + length, max(end, offset + size)
    bundles.append(ctypes.string_at(start, end).hex())
result = bundles, [library.value_1(), library.value_2(), library.value_1()]
"""


def entries(bundle):
    """Each code object, by target."""
    if bundle.startswith(b"CCOB"):
        version, method = struct.unpack_from("<HH", bundle, 4)
        stream = zstandard.ZstdDecompressor().decompressobj() if method else zlib.decompressobj()
        bundle = stream.decompress(bundle[{1: 20, 2: 24, 3: 32}[version] :])
    assert bundle.startswith(MAGIC)
    found, at = {}, 32
    for _ in range(int.from_bytes(bundle[24:32], "little")):
        offset, size, length = struct.unpack_from("<3Q", bundle, at)
        name = bundle[at + 24 : (at := at + 24 + length)].decode()
        if not name.startswith("host"):
            found[name.partition("--")[2]] = bundle[offset : offset + size]
    return found


def bundles(library):
    section = ELFFile(io.BytesIO(library)).get_section_by_name(".hip_fatbin").data()
    starts = (at for at in range(0, len(section), 4096))
    return [entries(section[at:]) for at in starts if section.startswith((MAGIC, b"CCOB"), at)]


def only(found, *targets):
    return [{target: bundle[target] for target in targets} for bundle in found]


def shipped(sdk, path):
    return contents(sdk.wheel("rocm-sdk-libraries"))[f"_rocm_sdk_libraries/lib/{path}"]


def handed_to_hip(site, name):
    """What a library registers when it loads. Its host code and data must work too."""
    (registered, values), _ = evaluate([site], LOAD.format(name=name))
    assert values == [11, 12, 21]
    return [entries(bytes.fromhex(bundle)) for bundle in registered]


@pytest.fixture(scope="module")
def fat_prefix(tmp_path_factory):
    """Two source files, for two targets, linked with and without packed relocations."""
    folder = tmp_path_factory.mktemp("fat")
    hip = compile_library(folder / "rocm/lib/libamdhip64.so.5", RUNTIME)
    objects = [folder / f"{n}.o" for n in (1, 2)]
    for n, output in enumerate(objects, 1):
        write(folder, {f"{n}.hip": KERNELS.format(n=n)})
        flags = ("-O1", "-fPIC", "-c", "--offload-arch=gfx90a", "--offload-arch=gfx1030")
        hipcc("-nogpuinc", "-nogpulib", *flags, folder / f"{n}.hip", "-o", output)
    for name, flags in LINKS.items():
        compile_library(hip.parent / name, needs=[hip], flags=[*objects, *flags, hip])
    return folder / "rocm"


@pytest.fixture(scope="module", params=["gfx90a", "gfx1030"])
def trimmed(request, fat_prefix, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    made = Sdk.make(fat_prefix, folder / "wheels", "--no-devel", "--targets", request.param)
    return request.param, made, install_into(folder, *made.folder.iterdir())


@pytest.mark.parametrize("name", LINKS)
def test_the_kept_code_is_the_originals_and_the_rest_leaves_the_file(fat_prefix, trimmed, name):
    target, made, _ = trimmed
    before, after = (fat_prefix / "lib" / name).read_bytes(), shipped(made, name)
    assert [sorted(bundle) for bundle in bundles(before)] == [["gfx1030", "gfx90a"]] * 2
    assert bundles(after) == only(bundles(before), target)
    assert len(after) < 0.65 * len(before)


@pytest.mark.parametrize("name", ["rocrand", "rocfft"])
def test_a_trimmed_library_runs_and_hands_hip_the_kept_code(fat_prefix, trimmed, name):
    target, _, site = trimmed
    original = bundles(next(fat_prefix.glob(f"lib/lib{name}.*")).read_bytes())
    assert handed_to_hip(site, name) == only(original, target)


def test_binutils_and_check_accept_it(trimmed, tmp_path):
    target, made, site = trimmed
    for library in (site / "_rocm_sdk_libraries/lib").glob("lib*"):
        assert run(need("readelf"), "--all", library).stderr == ""
        compile_library(tmp_path / "libuser.so", needs=[library])
    assert prodwheels_json("check", made.folder, "--targets", target)["findings"] == []


def test_without_targets_all_code_ships(fat_prefix, tmp_path):
    made = Sdk.make(fat_prefix, tmp_path, "--no-devel")
    assert sorted(made.report["targets"]) == ["gfx1030", "gfx90a"]
    original = (fat_prefix / "lib/librocrand.so.1").read_bytes()
    assert bundles(shipped(made, "librocrand.so.1")) == bundles(original)


def test_a_target_that_the_prefix_lacks_is_a_warning_and_check_still_sees_it(fat_prefix, tmp_path):
    made = Sdk.make(fat_prefix, tmp_path, "--no-devel", "--targets", "gfx942")
    assert "no gfx942 code in librocfft.so.0, librocrand.so.1" in made.report["warnings"][0]
    assert "missing-target" in prodwheels("check", tmp_path, "--targets", "gfx942", status=1).stdout


def test_generic_code_features_compression_and_bundle_files(tmp_path):
    """The oldest hipcc writes none of these, so its code is bundled again under other names."""
    kept = ["gfx11-generic", "gfx90a:xnack-", "amdgcnspirv"]
    dropped = ["gfx90a:xnack+", "gfx10-3-generic", "gfx1101", "gfx942"]
    code = code_object() + random.Random(0).randbytes(40000)
    plain = relabelled_bundle(*dropped[:2], *kept, *dropped[2:], code=code)
    forms = [plain, compressed(plain, 1, "zlib"), compressed(plain, 2), compressed(plain, 3)]
    hip_library(tmp_path / "rocm/lib/librocblas.so.5", *forms)
    names = ("Kernels.hsaco", "Lazy_gfx11xx.dat", "Lazy_gfx90a.dat", "Lazy_gfx1101.dat")
    write(tmp_path / "rocm/lib/rocblas/library", dict.fromkeys(names, plain))

    made = Sdk.make(tmp_path / "rocm", tmp_path / "wheels", "--targets", "gfx1100,gfx90a:xnack-")
    wanted = dict.fromkeys(kept, code)
    assert bundles(shipped(made, "librocblas.so.5")) == [wanted] * len(forms)
    assert entries(shipped(made, "rocblas/library/Kernels.hsaco")) == wanted
    assert shipped(made, "rocblas/library/Lazy_gfx11xx.dat") == plain
    assert {name for name in made.names if "device" in name} == {"rocm-sdk-device-gfx90a"}


def test_compress_keeps_every_code_object(fat_prefix, tmp_path):
    prefix = shutil.copytree(fat_prefix, tmp_path / "rocm")
    arguments = sdk_arguments(prefix, tmp_path / "wheels")
    assert "ROCm 6.2" in prodwheels(*arguments, "--compress", status=2).stderr

    compile_library(prefix / "lib/libamdhip64.so.5", RUNTIME + 'const char magic[] = "CCOB";')
    write(prefix / "lib", {"rocblas/library/Tensile_gfx90a.co": code_object()})
    made = Sdk.make(prefix, tmp_path / "wheels", "--compress")
    before, after = (prefix / "lib/librocfft.so.0").read_bytes(), shipped(made, "librocfft.so.0")
    assert bundles(after) == bundles(before)
    assert len(after) < len(before) / 4
    site = install_into(tmp_path, *made.folder.iterdir())
    tensile = (site / "_rocm_sdk_libraries/lib/rocblas/library/Tensile_gfx90a.co").read_bytes()
    assert tensile.startswith(b"CCOB")
    assert entries(tensile) == {"gfx90a": code_object()}
    assert handed_to_hip(site, "rocfft") == bundles(before)


@pytest.mark.parametrize("file", ["librocblas.so.5", "rocblas/library/Kernels.hsaco"])
def test_gpu_code_that_cannot_be_read_is_named(tmp_path, file):
    lib, sound = tmp_path / "rocm/lib", relabelled_bundle("gfx90a", "gfx942")
    hip_library(lib / "librocblas.so.5", sound[:5000] if file.startswith("lib") else sound)
    write(lib, {"rocblas/library/Kernels.hsaco": sound[:5000]})
    arguments = sdk_arguments(lib.parent, tmp_path / "wheels")
    assert f"{lib / file}: " in prodwheels(*arguments, "--targets", "gfx90a", status=2).stderr
