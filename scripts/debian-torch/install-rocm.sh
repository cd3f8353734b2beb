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

# Debian packages only roctracer's marker library, so build the tracer from the same source.
cd "$(mktemp -d)"
url=$(apt-get source --print-uris roctracer/sid | grep -o "http[^']*orig\.tar\.gz")
/usr/lib/apt/apt-helper download-file "$url" roctracer.tar.gz
tar xf roctracer.tar.gz --strip-components=1
sed -i '/add_subdirectory(test)/d' CMakeLists.txt
python3 -m venv tools
tools/bin/pip install --quiet CppHeaderParser ply 'cmake<4' ninja
export PATH=$PWD/tools/bin:$PATH CC=$llvm_bin/clang CXX=$llvm_bin/clang++ HIP_PLATFORM=amd
cmake -S . -B out -G Ninja -DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_PREFIX=/usr -DROCM_PATH=/usr
ninja -C out roctracer roctx
cmake --install out --component dev
cp -P out/libroctracer64.so.* "/usr/lib/$(dpkg-architecture -qDEB_HOST_MULTIARCH)/"
install -D -m 644 LICENSE /usr/share/doc/roctracer/LICENSE
ldconfig
