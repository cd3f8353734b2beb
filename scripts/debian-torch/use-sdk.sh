# Inside a root with no ROCm: do with the SDK wheels in $1 what their users do.
set -euo pipefail
wheels=$1 project=$(dirname "$0")/sdk-user tool=/trial/tool/bin/prodwheels
! command -v hipcc >/dev/null && [ ! -e /usr/include/hip ] && [ ! -e /usr/share/miopen ] ||
  { echo "This root has a ROCm of its own." >&2; exit 1; }

python3 -m venv --clear /opt/sdk
PATH=/opt/sdk/bin:$PATH
pip install --quiet --no-index --find-links "$wheels" "rocm[libraries,devel,device]" prodwheels-canary
rm -rf /tmp/use-sdk && mkdir /tmp/use-sdk && cd /tmp/use-sdk
python -m prodwheels_canary

echo "== The wheels' own test, with every find_package"
rocm-sdk test --timeout 600 | tee test.log | grep -v '^passed .* loads alone'
grep -q ' 0 failed, 0 not tested$' test.log
root=$(rocm-sdk path --root)

echo "== hipcc"
hipcc --offload-arch=gfx942 "$project/kernel.hip" -o kernel "-Wl,-rpath,$root/lib"
grep -q amdgcn-amd-amdhsa--gfx942 kernel
./kernel

echo "== CMake"
cmake -S "$project" -B build "-DCMAKE_PREFIX_PATH=$root" -DGPU_TARGETS=gfx942 \
  "-DCMAKE_HIP_COMPILER=$root/lib/llvm/bin/clang++" -DCMAKE_HIP_ARCHITECTURES=gfx942 \
  "-DCMAKE_BUILD_RPATH=$root/lib"
cmake --build build
build/kernel
build/versions | tee versions.log
grep -q '^MIOpen.s databases: /opt/sdk/.*/_rocm_sdk_libraries/share/miopen/db$' versions.log

echo "== hiprtc"
build/runtime_kernel

echo "== rocm-smi"
rocm-smi 2>&1 | tee smi.log || true # With no driver, its exit status says nothing.
grep -Eq 'Driver not initialized|ROCm System Management Interface' smi.log

echo "== Other people's wheels"
pip download --quiet --no-deps --only-binary :all: --dest released \
  cupy-rocm-7-0==14.2.0 jax-rocm7-plugin==0.10.0
for wheel in released/*.whl; do
  "$tool" repair "$wheel" --with "$wheels" --output-dir repaired | tail -n 1
done
pip install --quiet --find-links "$wheels" repaired/*.whl
python -c 'import cupy; print("cupy", cupy.__version__, "on HIP:", cupy.cuda.runtime.is_hip)'
python -c 'from jax_rocm7_plugin import _linalg, _prng, _rnn, _solver, _sparse, rocm_plugin_extension'
