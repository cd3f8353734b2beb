"""`thin`. Its results are read with pyelftools, the real loader, and parsers of the tests' own."""

import hashlib
import io
import json
import random
import struct
import sys
import zipfile
from functools import cache
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from prodwheels import api
from sdk.test_trim import bundles, entries
from support.gpu_code import (
    code_object,
    compressed,
    cuda_fatbin,
    cuda_library,
    embedding,
    hip_library,
    relabelled_bundle,
)
from support.native import compile_library, make_wheel
from support.repairing import contents
from support.toolchains import cuda_toolchain
from support.tools import fresh_venv, need, pip_install, prodwheels, run

MAGIC = b"\x50\xed\x55\xba"
LIBRARY = "app/libapp.so"
# The table makes each cubin large enough for its removal to show in the file's size.
KERNELS = """
__attribute__((device)) int table_{n}[8000] = {{{n}, 2, 3}};
__attribute__((global)) void kernel_{n}(int *value) {{ *value *= table_{n}[*value]; }}
static const char text_{n}[] = "host data {n}";
extern "C" int value_{n}() {{ static int calls; return text_{n}[10] - '0' + 10 * ++calls; }}
"""
# Stands in for CUDA's runtime, and keeps what the driver would be handed.
RUNTIME = """
struct wrapper { int magic, version; const char *code, **prelinked; };
const char *registered[8];
static int count;
void *__cudaRegisterFatBinary(struct wrapper *wrapper) {
    registered[count++] = wrapper->code;
    for (int i = 0; wrapper->version == 2 && wrapper->prelinked[i]; i++)
        registered[count++] = wrapper->prelinked[i];
    return wrapper;
}
"""
LOAD = """
import ctypes, json, sys
library = ctypes.CDLL(sys.argv[1])
starts = filter(None, (ctypes.c_void_p * 8).in_dll(library, "registered"))
sizes = {start: 16 + ctypes.c_uint64.from_address(start + 8).value for start in starts}
values = [library.value_1(), library.value_2(), library.value_3(), library.value_1()]
print(json.dumps([values, [ctypes.string_at(*one).hex() for one in sizes.items()]]))
"""


def split(fatbin):
    """Each entry of a fat binary, header and all, by name."""
    assert fatbin.startswith(MAGIC)
    found, at = {}, 16
    while at < 16 + int.from_bytes(fatbin[8:16], "little"):
        kind, header, size, number = struct.unpack_from("<H2xIQ12xI", fatbin, at)
        name = f"{ {1: 'compute', 2: 'sm'}.get(kind, 'other') }_{number}"
        found[name] = fatbin[at : (at := at + header + size)]
    return found


def fatbin(*names):
    """One real cubin and one real PTX, under any numbers."""
    real, body = split(cuda_fatbin("sm_80", "compute_80")), b""
    for kind, number in (name.split("_") for name in names):
        entry = bytearray(real.get(f"{kind}_80", real["sm_80"]))
        struct.pack_into("<I", entry, 28, int(number))
        struct.pack_into("<H", entry, 0, {"compute": 1, "sm": 2}.get(kind, 64))
        body += entry
    return MAGIC + struct.pack("<HHQ", 1, 16, len(body)) + body


def fatbins(library, section=".nv_fatbin"):
    data = ELFFile(io.BytesIO(library)).get_section_by_name(section).data()
    return [split(data[at:]) for at in range(0, len(data), 8) if data.startswith(MAGIC, at)]


def cuda_wheel(folder, *lists, name="app", path=LIBRARY, files=None, **options):
    library = cuda_library(folder / path, *(fatbin(*one.split()) for one in lists))
    return make_wheel(folder / "whole", name, {path: library, **(files or {})}, **options)


def thin(wheel, targets):
    (made,) = api.thin([wheel], targets=targets, output_dir=wheel.parent.parent / "thin").wheels
    return made


def kept(made, path=LIBRARY):
    return [" ".join(one) for one in fatbins(contents(made.wheel)[path])]


@pytest.fixture(scope="module")
def link(tmp_path_factory):
    """Links three real source files, the last with -rdc, to a runtime that records."""
    folder = tmp_path_factory.mktemp("nvcc")
    nvcc = cuda_toolchain(folder)
    flags = [
        "-Xcompiler=-fPIC",
        "-no-compress",
        "-gencode=arch=compute_80,code=[sm_80,sm_86,sm_90]",
    ]
    for n in (1, 2, 3):
        (folder / f"{n}.cu").write_text(KERNELS.format(n=n))
        run(nvcc.compiler, *flags, "-dc" if n == 3 else "-c", f"{n}.cu", cwd=folder, env=nvcc.env)
    linking = ("-dlink", "--cudadevrt=none", "3.o", "-o", "link.o")
    run(nvcc.compiler, *flags, *linking, cwd=folder, env=nvcc.env)
    objects = sorted(folder.glob("*.o"))
    needed = set(run(need("nm"), "--undefined-only", "-j", *objects).stdout.split())
    calls = {
        n for n in needed if "cuda" in n and "LinkedBinary" not in n and f"*{n}(" not in RUNTIME
    }
    source = RUNTIME + "".join(f"void {name}() {{}}\n" for name in calls)

    @cache
    def linked(*options):
        path = folder / f"lib{hashlib.sha256(repr(options).encode()).hexdigest()[:8]}.so"
        return compile_library(path, source, flags=[*objects, "-lstdc++", *options])

    return linked


def handed_to_driver(library):
    values, registered = json.loads(run(sys.executable, "-I", "-S", "-c", LOAD, library).stdout)
    assert values == [11, 12, 13, 21]
    return [split(bytes.fromhex(one)) for one in registered]


@pytest.mark.parametrize(
    "flags", [(), ("-Wl,-z,pack-relative-relocs",), ("-Wl,-z,noseparate-code",)]
)
def test_a_thinned_library_runs_and_hands_the_driver_the_original_cubins(link, tmp_path, flags):
    whole = link(*flags)
    before = handed_to_driver(whole)
    assert [list(one) for one in before] == [["sm_80", "sm_86", "sm_90"]] * 4
    wheel = make_wheel(tmp_path / "whole", "app", {LIBRARY: whole})
    for targets, names in (("sm_89,sm_90", ["sm_86", "sm_90"]), ("sm_90", ["sm_90"])):
        wheel = thin(wheel, targets).wheel  # The second time, from the thinned wheel.
        (library := tmp_path / "thin.so").write_bytes(contents(wheel)[LIBRARY])
        assert handed_to_driver(library) == [{name: one[name] for name in names} for one in before]
        assert run(need("readelf"), "--all", library).stderr == ""
        assert api.check([wheel], targets=targets).ok
    assert library.stat().st_size < 0.6 * whole.stat().st_size
    run(Path(sys.executable).with_name("patchelf"), "--set-rpath", "/long" * 99, library)
    assert handed_to_driver(library) == [{"sm_90": one["sm_90"]} for one in before]


def test_pip_resolves_the_pins_of_a_thinned_set_and_inputs_stay(tmp_path):
    core = cuda_wheel(tmp_path, "sm_80 sm_90", name="core", version="1.0+cu130")
    pure = make_wheel(core.parent, "front", {"front.py": ""}, metadata=["Requires-Dist: app==2.0"])
    pin = ["Requires-Dist: core==1.0+cu130"]
    cuda_wheel(tmp_path, "sm_80 sm_90", path="b/libb.so", version="2.0", metadata=pin)
    inputs = {path: path.read_bytes() for path in core.parent.iterdir()}
    out = tmp_path / "out"

    said = prodwheels("thin", core.parent, "--targets", "cpu,sm_90", "--output-dir", out).stdout
    assert "keeps sm_90" in said
    assert "unchanged" in said
    assert {path: path.read_bytes() for path in core.parent.iterdir()} == inputs
    assert sorted(path.name for path in out.iterdir()) == [
        "app-2.0-0_thin_sm90-py3-none-linux_x86_64.whl",
        "core-1.0+cu130-0_thin_sm90-py3-none-linux_x86_64.whl",
        pure.name,
    ]
    assert (out / pure.name).read_bytes() == inputs[pure]
    pip_install(fresh_venv(tmp_path / "venv"), "--no-index", "--find-links", out, "front")
    (stamp,) = tmp_path.glob("venv/lib/*/site-packages/core-*.dist-info/WHEEL")
    assert "\nBuild: 0_thin_sm90\n" in stamp.read_text()
    assert api.check([out]).ok
    assert api.check([out], targets="sm_90").ok
    assert not api.check([out], targets="sm_80").ok


def test_each_fat_binary_keeps_its_own_best_code(tmp_path):
    lists = ("sm_80 sm_86 sm_90 compute_90", "sm_86 sm_89", "sm_75 compute_75", "sm_90 sm_100")
    wheel = cuda_wheel(tmp_path, *lists, "sm_75 sm_86 other_86")
    made = thin(wheel, "sm_89")
    assert kept(made) == ["sm_86", "sm_89", "compute_75", "", "sm_75 sm_86 other_86"]
    assert "unknown kind" in made.left_alone[0].reason
    assert made.wheel.read_bytes() == thin(wheel, "8.9").wheel.read_bytes()


def test_check_judges_a_thinned_wheel_for_the_targets_in_its_name(tmp_path):
    made = thin(cuda_wheel(tmp_path, "sm_80 sm_86", "sm_80 sm_86", "sm_80 sm_89"), "sm_89")
    report = api.check([made.wheel], strict=True)
    assert [list(row["targets"]) for row in report.to_json()["coverage"]] == [["sm_89"]]
    assert [found.code for found in report.findings if "target" in found.code] == []


def test_ptx_stays_if_it_is_asked_for(tmp_path):
    wheel = cuda_wheel(tmp_path, "sm_80 sm_90 compute_90")
    assert kept(thin(wheel, "sm_90+PTX")) == ["sm_90 compute_90"]
    assert kept(thin(wheel, "sm_120")) == ["compute_90"]
    with pytest.raises(api.InputError, match="no PTX for sm_80"):
        thin(wheel, "sm_80+PTX")


def test_a_family_keeps_the_code_of_its_later_gpus(tmp_path):
    wheel = cuda_wheel(tmp_path, "sm_90 sm_100 sm_103 sm_120")
    made = thin(wheel, "sm_100f")
    assert kept(made) == ["sm_100 sm_103"]
    assert [
        found.code for found in api.check([made.wheel]).findings if "target" in found.code
    ] == []


def test_check_refuses_a_thinned_wheel_for_a_gpu_whose_own_kernels_went(tmp_path):
    made = thin(cuda_wheel(tmp_path, "sm_80", "sm_89"), "sm_80")
    found = api.check([made.wheel], targets="sm_89").findings
    assert [(one.severity, one.message) for one in found if one.code == "missing-target"] == [
        ("error", "it was thinned for sm_80, not for sm_89")
    ]


def test_a_thinned_wheel_is_thinned_again_only_for_its_own_targets(tmp_path):
    first = thin(cuda_wheel(tmp_path, "sm_80 sm_90 sm_100"), "sm_90,sm_100").wheel
    assert kept(thin(first, "sm_100")) == ["sm_100"]
    # What only sm_103 ran would be gone without a trace.
    with pytest.raises(api.InputError, match="was thinned for sm_90, sm_100, not for sm_103"):
        thin(first, "sm_103")


def test_a_wheel_that_is_only_copied_is_told_of_a_thinned_one_beside_it(tmp_path):
    wheel = cuda_wheel(tmp_path, "sm_80 sm_90")
    thin(wheel, "sm_90")
    result = api.thin([wheel], targets="sm_80,sm_90", output_dir=tmp_path / "thin")
    assert not result.wheels[0].is_thinned
    assert "installers choose by build tag" in result.warnings[0]


def test_the_vendors_own_library_keeps_every_earlier_minor_version(tmp_path):
    path = "app/libcublas.so.13"
    wheel = cuda_wheel(tmp_path, "sm_75 sm_80 sm_86 sm_90", path=path)
    result = api.thin([wheel], targets="sm_89", output_dir=tmp_path / "thin")
    assert kept(result.wheels[0], path) == ["sm_80 sm_86"]
    assert "licence" in result.warnings[0]


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ("sm_75,sm_90", "no GPU code that runs on sm_75"),
        ("gfx942", "no GPU code that runs on gfx942"),
        ("sm_90", "1 of its 2 fat binaries have no code for sm_90"),
        ("cpu", "names no GPU"),
    ],
)
def test_a_target_that_is_not_served_is_refused(tmp_path, targets, message):
    with pytest.raises(api.InputError, match=message):
        thin(cuda_wheel(tmp_path, "sm_80 sm_90", "sm_80"), targets)
    assert not (tmp_path / "thin").exists()


def test_what_cannot_be_rewritten_safely_is_left_alone_and_named(tmp_path):
    both = fatbin("sm_80", "sm_90")
    files = {
        name: cuda_library(tmp_path / name, both) for name in ("app/libsigned.so", "app/libsum.so")
    }
    files |= {
        "app/.libsigned.so.hmac": "00",
        "app/sums.py": f"SUM = '{hashlib.sha256(files['app/libsum.so'].read_bytes()).hexdigest()}'",
        "app/libdata.so": embedding(tmp_path / "libdata.so", ".rodata", [both]),
        "app/libcublas.so": embedding(tmp_path / "libcublas.so", ".cask_resource", [b"opaque"]),
        "app/libnew.so": cuda_library(tmp_path / "libnew.so", both, MAGIC + b"\2" + both[5:]),
        "app/libhip.so": hip_library(tmp_path / "libhip.so", relabelled_bundle("gfx90a", "gfx942")),
    }
    wheel = cuda_wheel(tmp_path, "sm_80 sm_90", files={**files, "app/loose.fatbin": both})
    made = thin(wheel, "sm_90")
    assert [file.path for file in made.rewritten] == [LIBRARY, "app/loose.fatbin"]
    before, after = contents(wheel), contents(made.wheel)
    assert after["app/loose.fatbin"] == fatbin("sm_90")
    assert all(after[name] == before[name] for name in files)
    reasons = {Path(left.path).stem: left.reason for left in made.left_alone}
    words = {
        "libsigned": ".hmac",
        "libsum": "sums.py",
        "libdata": "its data",
        "libcublas": "its data",
        "libnew": "version 2",
    }
    assert set(reasons) == {*words, "libhip"}
    assert all(word in reasons[name] for name, word in words.items())


def test_code_that_is_not_linked_is_left_alone_and_named(tmp_path):
    (tmp_path / "code").write_bytes(fatbin("sm_80", "sm_90"))
    (tmp_path / "gpu.s").write_text('.section .nv_fatbin,"a"\n.incbin "code"\n')
    (tmp_path / "cpu.s").write_text(".data\n.long 1\n")
    for name in ("gpu", "cpu"):
        run(need("as"), f"{name}.s", "-o", f"{name}.o", cwd=tmp_path)
        run(need("ar"), "rc", f"{name}.a", f"{name}.o", cwd=tmp_path)
    files = {f"app/{name}": (tmp_path / name).read_bytes() for name in ("gpu.o", "gpu.a", "cpu.a")}
    made = thin(cuda_wheel(tmp_path, "sm_80 sm_90", files=files), "sm_90")
    assert files.items() <= contents(made.wheel).items()
    assert [left.path for left in made.left_alone] == ["app/gpu.a", "app/gpu.o"]
    assert all("not linked" in left.reason for left in made.left_alone)


def test_a_library_that_is_not_the_recorded_one_does_not_get_a_new_hash(tmp_path):
    wheel = cuda_wheel(tmp_path, "sm_80 sm_90")
    members = contents(wheel)
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data.replace(b"GCC: ", b"gcc: ") if name == LIBRARY else data)
    with pytest.raises(api.InputError, match=r"libapp\.so.*RECORD") as refusal:
        thin(wheel, "sm_90")
    assert "prodwheels pack" in refusal.value.hint


def with_record(wheel, digest="", more=0):
    members = contents(wheel)
    record = "".join(f"{name},{digest},{len(data) + more}\n" for name, data in members.items())
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, record if name.endswith("/RECORD") else data)
    return wheel


@pytest.mark.parametrize("stale", [{"more": 100}, {"digest": "md5=AAAA"}])
def test_a_weak_record_still_tells_that_a_library_changed(tmp_path, stale):
    with pytest.raises(api.InputError, match=r"libapp\.so.*RECORD"):
        thin(with_record(cuda_wheel(tmp_path, "sm_80 sm_90"), **stale), "sm_90")


def test_a_record_with_no_hashes_gets_them(tmp_path):
    made = thin(with_record(cuda_wheel(tmp_path, "sm_80 sm_90")), "sm_90")
    assert [file.path for file in made.rewritten] == [LIBRARY]
    assert not [one for one in api.check([made.wheel]).findings if one.code == "damaged-archive"]


@pytest.mark.parametrize("flags", [(), ("-Wl,-z,pack-relative-relocs",)])
def test_code_that_the_library_itself_points_to_does_not_move(tmp_path, flags):
    whole = fatbin("sm_80", "sm_90")
    (tmp_path / "code").write_bytes(whole)
    include = f'.incbin \\"{tmp_path}/code\\"'
    source = f"""
    __asm__(".pushsection .nv_fatbin,\\"a\\"\\n.balign 8\\n"
            "a: {include}\\nb: {include}\\nc: {include}\\nd: {include}\\n.popsection");
    extern const char a[], b[], c[], d[];
    #define WRAPPER __attribute__((used, section(".nvFatBinSegment"), aligned(8)))
    WRAPPER struct {{ int magic, version; const char *code, *unused; }} wrappers[] = {{
        {{0x466243b1, 1, a}}, {{0x466243b1, 1, b}}, {{0x466243b1, 1, c}}, {{0x466243b1, 1, d}}}};
    const char *own[] = {{b, c + 16}};
    """
    library = compile_library(tmp_path / "libapp.so", source, flags=flags)
    made = thin(make_wheel(tmp_path / "whole", "app", {LIBRARY: library}), "sm_90")
    assert kept(made) == ["sm_90", "sm_90", "sm_80 sm_90", "sm_90"]
    assert "points into the middle" in made.left_alone[0].reason
    library.write_bytes(contents(made.wheel)[LIBRARY])
    script = (
        "import ctypes, sys; own = (ctypes.c_void_p * 2).in_dll(ctypes.CDLL(sys.argv[1]), 'own');"
        f"print(*(ctypes.string_at(at, {len(whole) - 16}).hex() for at in own))"
    )
    second, third = map(bytes.fromhex, run(sys.executable, "-c", script, library).stdout.split())
    assert (list(split(second)), third) == (["sm_90"], whole[16:])


def test_amd_bundles_and_kernel_files(tmp_path):
    code = code_object() + random.Random(0).randbytes(20000)
    plain = relabelled_bundle(
        "gfx90a:xnack+", "gfx90a:xnack-", "gfx942", "gfx11-generic", code=code
    )
    forms = [plain, compressed(plain, 1, "zlib"), compressed(plain, 2), compressed(plain, 3)]
    staying = ["TensileLibrary_lazy_gfx90a.dat", "TensileLibrary_lazy_gfx1101.dat", "a_gfx11xx.co"]
    leaving = ["TensileLibrary_lazy_gfx942.dat", "b_gfx90a-xnack+.hsaco", "c_gfx1100.kpack"]
    files = {f"app/library/{name}": "data" for name in (*staying, *leaving[:2], "fallback.dat")}
    files |= {"app/library/all.hsaco": plain, LIBRARY: hip_library(tmp_path / "libapp.so", *forms)}
    files[f"app/.kpack/{leaving[2]}"] = "data"
    made = thin(make_wheel(tmp_path / "whole", "app", files), "gfx90a:xnack-,gfx1101")

    after, wanted = contents(made.wheel), {"gfx90a:xnack-": code, "gfx11-generic": code}
    assert bundles(after[LIBRARY]) == [wanted] * len(forms)
    assert entries(after["app/library/all.hsaco"]) == wanted
    assert sorted(Path(name).name for name in files.keys() - after.keys()) == leaving
    assert set(made.removed) == files.keys() - after.keys()
    assert api.check([made.wheel], targets="gfx90a:xnack-,gfx1101").ok


def test_an_optional_library_is_not_left_as_if_its_data_were_lost(tmp_path):
    images = "app/aotriton.images/amd-gfx942/flash"
    files = {
        "app/__init__.py": "import ctypes\nctypes.CDLL('libaotriton_v2.so')",
        "app/libaotriton_v2.so": compile_library(tmp_path / "libaotriton_v2.so", "int a;"),
        LIBRARY: hip_library(tmp_path / "libapp.so", relabelled_bundle("gfx942", "gfx1100")),
        f"{images}/large.aks2": "kernels" * 9,
        f"{images}/small.aks2": "kernel",
    }
    wheel = make_wheel(tmp_path / "whole", "app", files)
    made = thin(wheel, "gfx1100")
    before, after = (api.check([one], targets="gfx1100") for one in (wheel, made.wheel))
    assert (before.ok, after.ok) == (True, True)
    assert made.removed == (f"{images}/large.aks2",)


def test_no_wheel_appears_unless_all_do(tmp_path):
    first, second = (cuda_wheel(tmp_path, "sm_80 sm_90", name=n, path=f"{n}/l.so") for n in "ab")

    def stop(event):
        if second.name in event.message:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        api.thin([first, second], targets="sm_90", output_dir=tmp_path / "thin", progress=stop)
    assert list((tmp_path / "thin").iterdir()) == []


def test_an_input_is_never_overwritten(tmp_path):
    wheel = cuda_wheel(tmp_path, "sm_80 sm_90")
    result = api.thin([wheel], targets="sm_90", output_dir=wheel.parent)
    assert "installers choose by build tag" in result.warnings[0]
    thinned = result.wheels[0].wheel
    inode = thinned.stat().st_ino
    assert not api.thin([thinned], targets="sm_90", output_dir=wheel.parent).wheels[0].is_thinned
    with pytest.raises(api.InputError, match="would be written as"):
        api.thin([wheel.parent], targets="sm_90", output_dir=wheel.parent)
    (link := tmp_path / "other-1.0-py3-none-any.whl").symlink_to(
        make_wheel(tmp_path / "x", "other", {})
    )
    (wheel.parent / "x").mkdir()
    (wheel.parent / "x" / thinned.name).hardlink_to(link.resolve())
    with pytest.raises(api.InputError, match="would be overwritten"):
        api.thin([wheel, link], targets="sm_90", output_dir=wheel.parent / "x")
    assert thinned.stat().st_ino == inode


def test_a_damaged_wheel_is_refused(tmp_path):
    wheel = cuda_wheel(tmp_path, "sm_80 sm_90", files={"app/notes.txt": "text " * 100})
    with zipfile.ZipFile(wheel) as archive:
        at = archive.getinfo("app/notes.txt").header_offset + 30 + len("app/notes.txt")
    data = wheel.read_bytes()
    wheel.write_bytes(data[:at] + b"\xff\xff" + data[at + 2 :])
    with pytest.raises(api.InputError, match=r"app/notes\.txt"):
        thin(wheel, "sm_90")
