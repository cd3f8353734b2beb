#!/usr/bin/env bash
# Make SDK wheels of Debian's real ROCm 6.4, for one target and for all. Then, in a root that has
# no ROCm, test the first and compile the canary with their hipcc. See docs/torch.md.
set -euo pipefail

[ $# = 2 ] || { echo "usage: $0 gfx90a DIR" >&2; exit 2; }
target=$1 trial=$(realpath -m "$2/rocm")
source "$(dirname "$0")/roots.sh"

set_up rocm /trial/sdk-tool
rm -rf "$trial"/shared/sdk-{one,canary}
sdk=(/trial/sdk-tool/bin/prodwheels sdk --prefix /usr --sdk-version 6.4.3)
enter build-root "${sdk[@]}" --targets "$target" --compress --output-dir /trial/sdk-one
once sdk-all enter build-root "${sdk[@]}" --output-dir /trial/sdk-all

make_devel_root
enter devel-root bash -ec '
  /trial/sdk-tool/bin/prodwheels check /trial/sdk-one --targets "$1"
  python3 -m venv --clear /opt/sdk
  /opt/sdk/bin/pip install --quiet --no-index --find-links /trial/sdk-one \
    "rocm[libraries,devel,device]"
  /opt/sdk/bin/rocm-sdk test
  /trial/sdk-tool/bin/prodwheels build --python /opt/sdk/bin/python --targets "$1" --clean \
    --with /trial/sdk-one --work-dir /trial/canary-build --output-dir /trial/sdk-canary
  /opt/sdk/bin/pip install --quiet --no-index /trial/sdk-canary/prodwheels_canary-*.whl
  /opt/sdk/bin/python -m prodwheels_canary' - "$target"
du --summarize --apparent-size --block-size=MB "$trial"/shared/sdk-{one,all}
