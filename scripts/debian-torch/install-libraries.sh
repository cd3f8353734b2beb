# Inside the build root: the libraries that Debian's torch uses in place of its submodules.
set -euo pipefail

apt-get install -y ccache dpkg-dev flatbuffers-compiler-dev git libblas-dev libcpp-httplib-dev \
  libcpuinfo-dev libeigen3-dev libflatbuffers-dev libfmt-dev libfp16-dev libfxdiv-dev \
  liblapack-dev libonnx-dev libprotobuf-dev libprotoc-dev libpsimd-dev libpthreadpool-dev \
  libsleef-dev nlohmann-json3-dev pkgconf protobuf-compiler pybind11-dev python3-dev xz-utils
