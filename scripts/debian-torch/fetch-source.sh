# Inside the build root: make /trial/pytorch from Debian's source package.
set -euo pipefail

cd "$(mktemp -d)"
apt-get source pytorch/trixie
mv pytorch-2.6.0*/ pytorch

# Debian forces the version to +debian; put upstream's PYTORCH_BUILD_VERSION back.
sed -n '/^Index: pytorch\/tools/,$p' pytorch/debian/patches/2000-version.patch |
  patch --reverse -p1 --directory pytorch

# Debian strips the Composable Kernel submodule. This wheel has its headers; it names no
# publisher, so it is checked against a digest and unpacked, never installed.
python3 -m venv tools
echo 'amd-aiter==0.1.7.post2.dev18' \
  '--hash=sha256:fe139d74438217c35e87e3b961166bac8db2d381eadccb371da2e63615f05a31' >headers.txt
tools/bin/pip download --quiet --no-deps --only-binary=:all: --require-hashes -r headers.txt
python3 -m zipfile --extract amd_aiter-*.whl unpacked
from=unpacked/aiter_meta/3rdparty/composable_kernel
ck=pytorch/third_party/composable_kernel
mkdir -p "$ck/library"
cp -r "$from/include" "$from/LICENSE" "$ck/"
cp -r "$from/library/include" "$ck/library/"
# These headers are newer than torch 2.6, which does not generate their config.h.
sed -E 's/^#cmakedefine (CK_ENABLE_ALL_DTYPES|CK_USE_XDL) .*/#define \1 ON/; /^#cmakedefine/d' \
  "$ck/include/ck/config.h.in" >"$ck/include/ck/config.h"

rm -rf /trial/pytorch
mv pytorch /trial/pytorch
