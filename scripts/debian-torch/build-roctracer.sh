# Inside a build root that has ROCm. Debian packages only roctracer's marker library, so this builds
# the tracer from the same source.
set -euo pipefail

llvm_bin=$(hipconfig --hipclangpath)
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
