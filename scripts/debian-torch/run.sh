#!/usr/bin/env bash
# Build real PyTorch 2.6.0 from nothing but Debian's and PyPI's packages, then install and test
# it in a second root that has no GPU SDK. See docs/torch.md.
#
# Needs root, and changes nothing outside DIR. Run it again to resume.
set -euo pipefail

case ${1:-}:${2:+dir} in
  gfx*:dir) backend=rocm ;;
  sm_*:dir) backend=cuda ;;
  *) echo "usage: $0 gfx90a|sm_90 DIR [FLAGS FOR prodwheels build...]" >&2; exit 2 ;;
esac
target=$1 trial=$(realpath -m "$2/$backend")
shift 2
source "$(dirname "$0")/roots.sh"

set_up "$backend" /trial/tool
once source enter build-root bash "$here/fetch-source.sh" "$backend"
time enter build-root nice /trial/tool/bin/prodwheels build torch --targets "$target" --profile quick \
  --source /trial/pytorch --recipe-dir /prodwheels/recipes/overlays/debian \
  --work-dir /trial/build --output-dir /trial/wheels "$@"
[[ " $* " != *" --preflight-only "* ]] || exit 0

enter clean-root sh -ec '
  python3 -m venv --clear /opt/venv
  newest=$(ls -t /trial/wheels/torch-*.whl | head -n 1)
  /opt/venv/bin/pip install --quiet --find-links /trial/wheels "$newest" numpy'
enter clean-root /opt/venv/bin/python "$here/verify.py" "$backend"
echo "The wheels are in $trial/shared/wheels"
