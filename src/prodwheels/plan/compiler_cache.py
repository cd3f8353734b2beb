"""The settings that put ccache or sccache in front of host and device compilers."""

from pathlib import Path

from prodwheels.plan.model import CompilerCache, StepFolder

_LANGUAGES = ("C", "CXX", "CUDA", "HIP")


def toolchain_key(variant_folder: Path) -> Path:
    """A listing of the toolchain's digests. By itself a cache hashes only the driver."""
    return variant_folder / "toolchain.key"


def hipcc_wrapper(variant_folder: Path) -> Path:
    return variant_folder / "cached/hipcc"


def statistics_log(folder: StepFolder) -> Path:
    return folder.root / "ccache-statistics.log"


def cache_cmake(cache: CompilerCache, folder: StepFolder, uses_hipcc: bool) -> dict[str, str]:
    values = {f"CMAKE_{language}_COMPILER_LAUNCHER": str(cache.program) for language in _LANGUAGES}
    if uses_hipcc and cache.wrap_hipcc:
        # FindHIP runs hipcc from scripts of its own, which take no launcher.
        values["HIP_HIPCC_EXECUTABLE"] = str(hipcc_wrapper(folder.root.parent))
    return values


def cache_env(cache: CompilerCache, folder: StepFolder) -> dict[str, str]:
    key = str(toolchain_key(folder.root.parent))
    if cache.tool == "sccache":
        env = {"SCCACHE_EXTRAFILES": key, "SCCACHE_BASEDIRS": str(folder.root)}
        return env | ({"SCCACHE_REDIS": cache.remote} if cache.remote else {})
    env = {
        "CCACHE_EXTRAFILES": key,
        "CCACHE_COMPILERCHECK": "content",
        # Paths below the step's folder are made relative, so that another folder hits too.
        "CCACHE_BASEDIR": str(folder.root),
        "CCACHE_NOHASHDIR": "1",
        "CCACHE_SLOPPINESS": "pch_defines,time_macros,include_file_mtime,include_file_ctime",
        "CCACHE_STATSLOG": str(statistics_log(folder)),
    }
    if cache.remote:
        env["CCACHE_REMOTE_STORAGE"] = cache.remote
    if cache.distcc_hosts:
        return env | {"CCACHE_PREFIX": "distcc", "DISTCC_HOSTS": cache.distcc_hosts}
    return env | {"CCACHE_DEPEND": "1"}
