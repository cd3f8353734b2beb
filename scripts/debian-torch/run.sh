#!/usr/bin/env bash
# Build real PyTorch 2.6.0 for gfx90a from nothing but Debian's and PyPI's packages, then
# install and test it in a second root that has no ROCm. See docs/torch.md.
#
#   scripts/debian-torch/run.sh DIR [FLAGS FOR prodwheels build...]
#
# Needs root, and changes nothing outside DIR. Run it again to resume.
set -euo pipefail

[ $# -ge 1 ] || { echo "usage: $0 DIR [FLAGS FOR prodwheels build...]" >&2; exit 2; }
[ "$(id -u)" = 0 ] || { echo "$0 makes chroots: run it as root." >&2; exit 2; }
command -v debootstrap >/dev/null || { echo "Install debootstrap first." >&2; exit 2; }

checkout=$(realpath "$(dirname "$0")/../..")
trial=$(realpath -m "$1")
shift
mkdir -p "$trial/shared" "$trial/done"

# enter ROOT COMMAND...: the checkout is /prodwheels there, and DIR/shared is /trial.
enter() {
  local root=$trial/$1 passed=() name
  shift
  for name in PIP_INDEX_URL http_proxy https_proxy no_proxy; do
    [ -z "${!name:-}" ] || passed+=("$name=${!name}")
  done
  # The mounts live in a namespace of their own, so they end with the command.
  # shellcheck disable=SC2016
  unshare --mount bash -ec '
    mkdir -p "$1/prodwheels" "$1/trial"
    mount -t proc proc "$1/proc"
    mount --rbind /dev "$1/dev"
    mount --bind -o ro "$2" "$1/prodwheels"
    mount --bind "$3" "$1/trial"
    exec chroot "$1" "${@:4}"' enter "$root" "$checkout" "$trial/shared" \
    env -i HOME=/root PATH=/usr/sbin:/usr/bin LANG=C.UTF-8 DEBIAN_FRONTEND=noninteractive \
    PIP_CERT=/etc/ssl/host.crt CCACHE_DIR=/trial/ccache "${passed[@]}" "$@"
}

once() {
  local marker=$trial/done/$1
  shift
  if [ ! -e "$marker" ]; then
    "$@"
    touch "$marker"
  fi
}

make_roots() {
  local root=$trial/clean-root mirror
  rm -rf --one-file-system "$root" "$trial/build-root"
  debootstrap --variant=minbase --include=ca-certificates trixie "$root" ${MIRROR:+"$MIRROR"}
  cp /etc/hosts /etc/resolv.conf "$root/etc/"
  cp "${PIP_CERT:-/etc/ssl/certs/ca-certificates.crt}" "$root/etc/ssl/host.crt"
  mirror=$(awk '{ print $2; exit }' "$root/etc/apt/sources.list")
  printf '%s %s %s main\n' deb "$mirror" trixie deb-src "$mirror" trixie \
    deb "$mirror" sid deb-src "$mirror" sid >"$root/etc/apt/sources.list"
  {
    apt-config dump 2>/dev/null | grep '^Acquire::Check-' || true
    echo 'APT::Default-Release "trixie"; APT::Install-Recommends "false";'
  } >"$root/etc/apt/apt.conf.d/90prodwheels"
  enter clean-root sh -ec 'apt-get update; apt-get install -y python3 python3-venv'
  cp -a "$root" "$trial/build-root"
  # Debian's ROCm brings sid's C and C++ runtimes, and the wheels will need them too.
  enter clean-root apt-get install -y -t sid libc6 libstdc++6 libatomic1 libgcc-s1 zlib1g
}

here=/prodwheels/scripts/debian-torch
once roots make_roots
once rocm enter build-root bash "$here/install-rocm.sh"
once source enter build-root bash "$here/fetch-source.sh"

enter build-root sh -ec '
  [ -d /trial/tool ] || python3 -m venv /trial/tool
  /trial/tool/bin/pip install --quiet /prodwheels'
enter build-root nice /trial/tool/bin/prodwheels build torch --targets gfx90a --profile quick \
  --source /trial/pytorch --recipe-dir /prodwheels/recipes/overlays/debian \
  --work-dir /trial/build --output-dir /trial/wheels "$@"

enter clean-root sh -ec '
  python3 -m venv --clear /opt/venv
  /opt/venv/bin/pip install --quiet --find-links /trial/wheels /trial/wheels/torch-*.whl numpy'
enter clean-root /opt/venv/bin/python "$here/verify.py"
echo "The wheels are in $trial/shared/wheels"
