"""What `thin` refuses, leaves alone and never overwrites."""

import hashlib
import sys
import zipfile
from pathlib import Path

import pytest

from prodwheels import api
from support.gpu_code import (
    cuda_library,
    embedding,
    hip_library,
    relabelled_bundle,
)
from support.native import compile_library, make_wheel
from support.repairing import contents
from support.thinning import LIBRARY, MAGIC, cuda_wheel, fatbin, kept, split, thin
from support.tools import need, run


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
