#!/usr/bin/env bash
# After run.sh: build real torchvision against that torch, and test it in the root with no GPU SDK.
set -euo pipefail

case ${1:-}:$# in
  gfx*:2) backend=rocm ;;
  sm_*:2) backend=cuda ;;
  *) echo "usage: $0 gfx90a|sm_90 DIR" >&2; exit 2 ;;
esac
target=$1 trial=$(realpath -m "$2/$backend")
source "$(dirname "$0")/roots.sh"

# Upstream's own tarball, without Debian's patches.
once vision-source enter build-root bash -ec '
  url=$(apt-get source --print-uris pytorch-vision/trixie | grep -o "http[^ ]*orig\.tar\.[gx]z")
  /usr/lib/apt/apt-helper download-file "$url" /tmp/vision.tar
  mkdir -p /trial/vision
  tar xf /tmp/vision.tar --strip-components=1 --directory /trial/vision'
enter build-root nice /trial/tool/bin/prodwheels build torchvision --targets "$target" \
  --profile quick --source /trial/vision --recipe-dir /prodwheels/recipes/overlays/debian \
  --with /trial/wheels --work-dir /trial/build --output-dir /trial/wheels

enter clean-root sh -ec '
  /opt/venv/bin/pip install --quiet --find-links /trial/wheels /trial/wheels/torchvision-*.whl'
enter clean-root /opt/venv/bin/python -c '
import torch, torchvision
boxes = torch.tensor([[0.0, 0, 10, 10], [1, 1, 11, 11], [20, 20, 30, 30]])  # IoU 81/119, and 0.
scores = torch.tensor([0.8, 0.9, 0.7])
assert torchvision.ops.nms(boxes, scores, 0.68).tolist() == [1, 2]
assert torchvision.ops.nms(boxes, scores, 0.69).tolist() == [1, 0, 2]
print(f"torchvision {torchvision.__version__}: nms gives the right boxes")'
