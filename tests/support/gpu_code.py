"""GPU code from the real compilers, and the containers that the oldest of them cannot write."""

import struct
import tempfile
import zlib
from functools import cache
from pathlib import Path

import msgpack
import zstandard

from support.native import compile_library
from support.toolchains import cuda_toolchain, rocm_toolchain
from support.tools import run

KERNEL = "scale_by_three"
_SOURCE = f'extern "C" __attribute__((global)) void {KERNEL}(int *value) {{ *value *= 3; }}'


def hipcc(*arguments):
    toolchain = rocm_toolchain()
    return run(toolchain.compiler, *arguments, env={"HIP_PLATFORM": "amd", **toolchain.env})


@cache
def hip_bundle(*targets):
    """One source file's bundle, as hipcc writes it."""
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "kernel.hip"), Path(folder, "kernel.co")
        source.write_text(_SOURCE)
        flags = [f"--offload-arch={target}" for target in targets]
        hipcc("--genco", "-nogpuinc", "-nogpulib", *flags, source, "-o", output)
        return output.read_bytes()


@cache
def cuda_fatbin(*codes, flags=(), source=_SOURCE):
    """One source file's fat binary, as nvcc writes it, for codes such as sm_80 and compute_80."""
    with tempfile.TemporaryDirectory() as folder:
        toolchain = cuda_toolchain(Path(folder))
        file, output = Path(folder, "kernel.cu"), Path(folder, "kernel.fatbin")
        file.write_text(source)
        targets = [f"-gencode=arch=compute_{code.split('_')[1]},code={code}" for code in codes]
        run(toolchain.compiler, "-fatbin", *targets, *flags, file, "-o", output, env=toolchain.env)
        return output.read_bytes()


def code_object():
    bundle = hip_bundle("gfx90a")
    return bundle[bundle.index(b"\x7fELF") :]


def relabelled_bundle(*targets, code=None):
    """A bundle that lists real gfx90a code under any names, such as generic targets."""
    code = code_object() if code is None else code
    names = ["host-x86_64-unknown-linux-gnu-", *(f"hipv4-amdgcn-amd-amdhsa--{t}" for t in targets)]
    table = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(names))
    for index, name in enumerate(names):
        offset, size = 4096 + max(index - 1, 0) * len(code), len(code) * bool(index)
        table += struct.pack("<QQQ", offset, size, len(name)) + name.encode()
    return table.ljust(4096, b"\0") + code * len(targets)


def compressed(bundle, version=2, method="zstd"):
    data = zstandard.compress(bundle) if method == "zstd" else zlib.compress(bundle)
    sizes = {
        1: struct.pack("<I", len(bundle)),
        2: struct.pack("<II", 24 + len(data), len(bundle)),
        3: struct.pack("<QQ", 32 + len(data), len(bundle)),
    }[version]
    return b"CCOB" + struct.pack("<HH", version, method == "zstd") + sizes + bytes(8) + data


def kpack(contents):
    """An archive's header and table, from {key: {target: size}}."""
    toc = {
        key: {target: {"type": "hsaco", "original_size": size} for target, size in sizes.items()}
        for key, sizes in contents.items()
    }
    return struct.pack("<4sIQ", b"KPAK", 1, 64).ljust(64, b"\0") + msgpack.packb({"toc": toc})


def kpack_reference(name, *search_paths):
    return msgpack.packb({"kernel_name": name, "kpack_search_paths": list(search_paths)})


def embedding(path, section, blobs, source="", **options):
    """A library with these blobs in a section, each aligned as the compilers align them."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    lines, align = [f'.pushsection {section},\\"a\\"'], 4096 if section == ".hip_fatbin" else 8
    for index, blob in enumerate(blobs):
        file = path.with_name(f"{path.name}.{index}.blob")
        file.write_bytes(blob)
        lines += [f".balign {align}", f'.incbin \\"{file}\\"']
    assembly = "\\n".join((*lines, ".popsection"))
    return compile_library(path, f'__asm__("{assembly}");\n{source}', **options)


def hip_library(path, *bundles, **options):
    return embedding(path, ".hip_fatbin", bundles, **options)


def cuda_library(path, *fatbins, **options):
    return embedding(path, ".nv_fatbin", fatbins, **options)
