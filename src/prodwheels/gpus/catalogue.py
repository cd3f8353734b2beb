"""The GPUs that have names, and the names that stand for several of them."""


def _gfx(numbers: str) -> tuple[str, ...]:
    return tuple(f"gfx{number}" for number in numbers.split())


# LLVM's generic processors, and the processors that run their code.
GENERIC_GFX = {
    "gfx9-generic": _gfx("900 902 904 906 909 90c"),
    "gfx9-4-generic": _gfx("942 950"),
    "gfx10-1-generic": _gfx("1010 1011 1012 1013"),
    "gfx10-3-generic": _gfx("1030 1031 1032 1033 1034 1035 1036"),
    "gfx11-generic": _gfx("1100 1101 1102 1103 1150 1151 1152 1153"),
    "gfx12-generic": _gfx("1200 1201"),
}

KNOWN_GFX = frozenset(
    _gfx("801 802 803 805 810 908 90a 940 941 1250 1251")
    + tuple(GENERIC_GFX)
    + tuple(name for members in GENERIC_GFX.values() for name in members)
)

# The processors on which each target feature can be chosen.
GFX_FEATURES = {
    "sramecc": frozenset((*_gfx("906 908 90a 940 941 942 950"), "gfx9-4-generic")),
    "xnack": frozenset(
        name for name in KNOWN_GFX if name.startswith(("gfx9", "gfx101", "gfx10-1", "gfx125"))
    )
    | frozenset(_gfx("801 810")),
}

# TheRock's family names.
GFX_FAMILIES = {
    "gfx900-dgpu": _gfx("900"),
    "gfx906-dgpu": _gfx("906"),
    "gfx90c-igpu": _gfx("90c"),
    "gfx908-dcgpu": _gfx("908"),
    "gfx90a-dcgpu": _gfx("90a"),
    "gfx94X-all": _gfx("942"),
    "gfx94X-dcgpu": _gfx("942"),
    "gfx950-all": _gfx("950"),
    "gfx950-dcgpu": _gfx("950"),
    "gfx101X-all": _gfx("1010 1011 1012"),
    "gfx101X-dgpu": _gfx("1010 1011 1012"),
    "gfx103X-all": _gfx("1030 1031 1032 1033 1034 1035 1036"),
    "gfx103X-dgpu": _gfx("1030 1031 1032 1034"),
    "gfx103X-igpu": _gfx("1033 1035 1036"),
    "gfx110X-all": _gfx("1100 1101 1102 1103"),
    "gfx110X-dgpu": _gfx("1100 1101 1102"),
    "gfx110X-igpu": _gfx("1103"),
    "gfx115X-all": _gfx("1150 1151 1152 1153"),
    "gfx115X-igpu": _gfx("1150 1151 1152 1153"),
    "gfx120X-all": _gfx("1200 1201"),
    "gfx125X-all": _gfx("1250"),
    "gfx125X-dcgpu": _gfx("1250"),
    "dcgpu-all": _gfx("908 90a 942 950 1250"),
    "dgpu-all": _gfx("900 906 1010 1011 1012 1030 1031 1032 1034 1100 1101 1102 1200 1201"),
    "igpu-all": _gfx("90c 1033 1035 1036 1103 1150 1151 1152 1153"),
}

_SM_BEFORE_BLACKWELL = (35, 37, 50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 88, 89, 90)
KNOWN_SM = frozenset((*_SM_BEFORE_BLACKWELL, 100, 101, 103, 107, 110, 120, 121))

# Tegra parts run only cubins made for them.
TEGRA_SM = frozenset((53, 62, 72, 87, 101, 110))

# The names that TORCH_CUDA_ARCH_LIST takes.
SM_FAMILIES = {
    "Maxwell": ("sm_50", "sm_52"),
    "Pascal": ("sm_60", "sm_61"),
    "Volta": ("sm_70",),
    "Turing": ("sm_75",),
    "Ampere": ("sm_80", "sm_86"),
    "Ada": ("sm_89",),
    "Hopper": ("sm_90",),
    "Blackwell": ("sm_100", "sm_120"),
    "Rubin": ("sm_107",),
}
