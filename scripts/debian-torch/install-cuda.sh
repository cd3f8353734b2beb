# Inside the build root: CUDA 12.4 from Debian 13's non-free, and the gcc that it takes.
set -euo pipefail

apt-get install -y nvidia-cuda-toolkit nvidia-cuda-toolkit-gcc libcupti-dev libcutlass-dev libcub-dev
apt-get clean
