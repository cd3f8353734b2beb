"""A user's Triton kernel, autotuned over options that only AMD's compiler knows."""

import torch
import triton
import triton.language as tl

# gfx950 takes no kpack but 1.
AMD_OPTIONS = {"matrix_instr_nonkdim": 16, "waves_per_eu": 2, "kpack": 1}
OPTIONS = AMD_OPTIONS if torch.version.hip else {}


@triton.autotune([triton.Config({"BLOCK": size, **OPTIONS}) for size in (64, 128)], key=[])
@triton.jit
def add_kernel(left, right, result, count, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = offsets < count
    total = tl.load(left + offsets, mask=inside) + tl.load(right + offsets, mask=inside)
    tl.store(result + offsets, total, mask=inside)


def add(left, right):
    result, count = torch.empty_like(left), left.numel()
    add_kernel[lambda meta: (triton.cdiv(count, meta["BLOCK"]),)](left, right, result, count)
    return result
