# Inside the build root: the whole of ROCm 7.2.4, from Debian's experimental. Run
# install-libraries.sh first, or they would be taken from sid too, with its newer Python.
set -euo pipefail

# Pinned by name: `-t experimental` would bring a new glibc too.
cat >/etc/apt/preferences.d/rocm <<'END'
Package: /roc|hip|hsa|comgr|miopen|rccl|liboam|composable-kernel/
Pin: version 7.2.4*
Pin-Priority: 995
END

# The packages of hipSPARSELt and hipBLASLt both own include/origami.
apt-get install -y -t sid -o Dpkg::Options::=--force-overwrite \
  hipcc hipify-perl libamd-comgr-dev libamdhip64-dev libhsa-runtime-dev librocm-core-dev \
  librocm-smi-dev librocprofiler-register-0 libroctx-dev rocm-smi libomp-22-dev g++ make \
  lib{hipblas,hipblaslt,hipcub,hipfft,hiprand,hipsolver,hipsparse,hipsparselt}-dev \
  lib{miopen,rccl,rocblas,rocprim,rocrand,rocsolver,rocthrust}-dev
apt-get clean

bash "$(dirname "$0")/build-roctracer.sh"
