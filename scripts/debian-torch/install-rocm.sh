# Inside the build root: ROCm 6.4 from sid. Run install-libraries.sh first, or they would be
# taken from sid too, with its newer Python.
set -euo pipefail

apt-get install -y -t sid hipcc libamd-comgr-dev libamdhip64-dev libhipblas-dev \
  libhipblaslt-dev libhipcub-dev libhipfft-dev libhiprand-dev libhipsolver-dev libhipsparse-dev \
  libhsa-runtime-dev libmiopen-dev librocblas-dev librocm-smi-dev librocprim-dev librocrand-dev \
  librocsolver-dev librocthrust-dev
llvm_bin=$(hipconfig --hipclangpath)
apt-get install -y -t sid "libomp-$("$llvm_bin/clang" -dumpversion | cut -d. -f1)-dev"
apt-get clean

# torch reads ROCm's version from a header that Debian does not ship.
version=$(dpkg-query --show --showformat='${source:Upstream-Version}' libamdhip64-dev)
IFS=.+~ read -r major minor patch _ <<<"$version"
mkdir -p /usr/include/rocm-core
printf '#define ROCM_VERSION_%s %s\n' MAJOR "$major" MINOR "$minor" PATCH "$patch" \
  >/usr/include/rocm-core/rocm_version.h
echo "#define ROCM_BUILD_INFO \"$major.$minor.$patch\"" >>/usr/include/rocm-core/rocm_version.h

bash "$(dirname "$0")/build-roctracer.sh"
