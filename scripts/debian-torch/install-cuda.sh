# Inside the build root: CUDA 12.4 from Debian 13's non-free, the gcc that it takes, and clang.
set -euo pipefail

apt-get install -y nvidia-cuda-toolkit nvidia-cuda-toolkit-gcc libcupti-dev libcutlass-dev \
  libcub-dev clang-17 lld-17 libomp-17-dev
apt-get clean
