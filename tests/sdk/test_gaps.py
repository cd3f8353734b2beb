from prodwheels.sdk.gaps import gap_warnings
from prodwheels.targets import parse_targets


def test_a_target_that_only_kernel_data_lacks_is_named():
    libraries = {"librocblas.so.5": {"gfx942", "gfx950"}, "libhipblaslt.so.1": set()}
    data = {
        "lib/rocblas/5/library/TensileLibrary_lazy_gfx942.dat": "gfx942",
        "lib/hipblaslt/library/TensileLibrary_lazy_gfx950.dat": "gfx950",
        "share/miopen/db/gfx90a68.db": "gfx90a",
    }
    assert list(gap_warnings(libraries, data, parse_targets("gfx942,gfx950"))) == [
        "the prefix has no gfx950 code in librocblas.so.5: "
        "a package that uses one cannot run on gfx950",
        "gfx942 will lack fused and FP8 matrix products (hipBLASLt)",
    ]


def test_only_a_gpu_with_no_plugin_of_its_own_is_named():
    libraries = {f"libConv_{gpu}.so": {gpu} for gpu in ("gfx942", "gfx1100")}
    (warning,) = gap_warnings(libraries, {}, parse_targets("gfx942,gfx1100,gfx950"))
    assert warning.startswith("the prefix has no gfx950 code in libConv_*.so")
