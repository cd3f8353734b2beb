#!/usr/bin/env bash
# Put the CMake files of released torch wheels through `prodwheels build`, with the torch recipe
# as it is, to a small extension with a kernel. Then install and import it. See README.md here.
#
# Changes nothing outside DIR. Run it again to resume.
set -euo pipefail

case ${1:-}:${2:+dir} in
  rocm:dir | cuda:dir) backend=$1 ;;
  *) echo "usage: $0 rocm|cuda DIR [TORCH_VERSION...]" >&2; exit 2 ;;
esac
folder=$(realpath -m "$2")
shift 2
[ $# != 0 ] || set -- 2.14.1 2.15.0 2.16.0

fail() { echo "$1" >&2; exit 1; }

# unpack_debian NAME PATH PACKAGE...: that part of those packages, into $inside/NAME.
unpack_debian() {
  [ -d "$outside/$1" ] || builder bash -euo pipefail -c '
    mkdir -p "$1.partial" && cd "$1.partial"
    apt-get download "${@:3}"
    for deb in *.deb; do dpkg-deb --fsys-tarfile "$deb" | tar x --strip-components=2 "$2"; done
    rm ./*.deb && mv "$1.partial" "$1"' - "$inside/$1" "${@:2}"
}

# `builder` runs a command beside the toolchain, and `user` where there is none. To those commands
# this folder is $scripts, and the folder that is $outside here is $inside.
if [ "$backend" = rocm ]; then
  trial=$folder/rocm7
  source "$(dirname "$0")/../debian-torch/roots.sh"
  scripts=/prodwheels/scripts/upstream-cmake
  outside=$trial/shared/upstream-cmake inside=/trial/upstream-cmake
  builder() { enter build-root hipsolver_ROOT="$inside/hipsolver" "$@"; }
  user() { enter clean-root "$@"; }
  set_up rocm7 "$inside/tool"
  # find_package(hipsolver) fails without a Fortran library that Debian's -dev package leaves out.
  unpack_debian hipsolver ./usr libhipsolver{1,-dev,-fortran1}/experimental
  targets=gfx942
else
  scripts=$(realpath "$(dirname "$0")")
  outside=$folder/cuda13 inside=$folder/cuda13
  builder() { env -u CUDA_HOME -u CUDA_PATH CMAKE_LIBRARY_PATH="$inside/stubs" "$@"; }
  user() { env -u LD_LIBRARY_PATH "$@"; }
  for venv in tool no-cudnn; do [ -d "$inside/$venv" ] || python3 -m venv "$inside/$venv"; done
  "$inside/no-cudnn/bin/pip" install --quiet 'cuda-toolkit[nvcc,cudart,cccl]==13.0.3'
  "$inside/tool/bin/pip" install --quiet "$scripts/../.." nvidia-cudnn-cu13==9.24.0.43 \
    'cuda-toolkit[nvcc,cudart,cccl,cublas,cufft,curand,nvrtc,nvjitlink]==13.0.3'
  # torch links against the driver, and NVIDIA's wheels lack the toolkit's stub of it.
  mkdir -p "$inside/stubs"
  [ -f "$inside/stubs/libcuda.so" ] || echo 'void cuInit(void) {}' |
    cc -shared -x c - -Wl,-soname,libcuda.so.1 -o "$inside/stubs/libcuda.so"
  targets=sm_90,sm_100a,sm_120+PTX
fi
tool=$inside/tool/bin

# torch's wheels have no FindLAPACK.cmake.
build() {
  builder "$tool/prodwheels" build torch --source "$run/source" --targets "$targets" \
    --feature lapack=off --feature "composable-kernel=$gemm" --output-dir "$run/wheels" "$@"
}

runtime=()
for version; do
  echo "== torch $version, $backend"
  run=$inside/$version wheel=torch-$version-cp311-cp311-manylinux_2_28_x86_64.whl
  [ -f "$outside/released/$wheel" ] ||
    builder "$tool/pip" download --quiet --no-deps --only-binary=:all: --python-version 3.11 \
      --platform manylinux_2_28_x86_64 --dest "$inside/released" "torch==$version"

  headers=() gemm=off
  if [[ $backend:$version = rocm:2.14.* ]]; then
    unpack_debian composable-kernel ./usr/include/ck libcomposable-kernel-dev/experimental
    headers=("$inside/composable-kernel/include") gemm=on
  fi
  builder "$tool/python" "$scripts/make_source.py" "$inside/released/$wheel" "$run/source" \
    "${headers[@]}"
  # An earlier run may have left runtime wheels of another version, and --with takes only one.
  rm -rf "$outside/$version/wheels"
  # The evidence of nccl is torch's own code, which is not compiled here.
  build --feature nccl=off --work-dir "$run/build" "${runtime[@]}"
  # The later releases reuse the first one's runtime wheels.
  [ ${#runtime[@]} != 0 ] || runtime=(--with "$run/wheels")

  # `build` demands the evidence of a feature that is on. Where it is off, there must be none.
  report=$(builder sh -c '"$1" inspect "$2"/torch-*.whl' - "$tool/prodwheels" "$run/wheels")
  echo "$report"
  [[ $report = *composable-kernel* ]] && found=on || found=off
  [ $found = $gemm ] || fail "composable-kernel is $gemm, and its evidence says $found"
  [[ $backend = rocm || $report = *"features: cudnn"* ]] || fail "cuDNN was left out"

  user sh -ec '
    python3 -m venv --clear "$1/venv"
    # With no pip.conf, whose constraints are meant for the real torch.
    PIP_CONFIG_FILE=/dev/null "$1/venv/bin/pip" install --quiet --no-index --find-links "$2" \
      "$2"/torch-*.whl
    "$1/venv/bin/python" -I "$3"
    rm -r "$1/venv"' - "$run" "$run/wheels" "$scripts/verify.py"
done

preflight=(--preflight-only --work-dir "$run/preflight" "${runtime[@]}")
if [ "$backend" = rocm ]; then
  echo "== The preflight finds RCCL"
  build --feature nccl=on "${preflight[@]}"
else
  echo "== The preflight refuses a toolkit with no cuDNN"
  refusal=$(build --feature nccl=off --python "$inside/no-cudnn/bin/python" "${preflight[@]}" 2>&1) &&
    fail "It did not."
  [[ $refusal = *"found no cuDNN"* ]] || fail "$refusal"
fi
echo "Passed on $backend: torch $*"
