# Sourced by the trials, with $trial set: Debian 13 roots in that folder, and a way into them.
[ "$(id -u)" = 0 ] || { echo "$0 makes chroots: run it as root." >&2; exit 2; }
command -v debootstrap >/dev/null || { echo "Install debootstrap first." >&2; exit 2; }

checkout=$(realpath "$(dirname "$0")/../..")
here=/prodwheels/scripts/debian-torch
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

# make_roots rocm|rocm7|cuda: build-root is for the toolchain, and clean-root never gets one.
make_roots() {
  local root=$trial/clean-root mirror
  rm -rf --one-file-system "$root" "$trial/build-root"
  debootstrap --variant=minbase --include=ca-certificates trixie "$root" ${MIRROR:+"$MIRROR"}
  cp /etc/hosts /etc/resolv.conf "$root/etc/"
  cp "${PIP_CERT:-/etc/ssl/certs/ca-certificates.crt}" "$root/etc/ssl/host.crt"
  mirror=$(awk '{ print $2; exit }' "$root/etc/apt/sources.list")
  {
    printf '%s %s trixie main\n' deb "$mirror" deb-src "$mirror"
    case $1 in
      rocm*) printf '%s %s %s main\n' deb "$mirror" sid deb-src "$mirror" sid deb "$mirror" experimental ;;
      cuda) echo "deb $mirror trixie contrib non-free" ;;
    esac
  } >"$root/etc/apt/sources.list"
  {
    apt-config dump 2>/dev/null | grep '^Acquire::Check-' || true
    echo 'APT::Default-Release "trixie"; APT::Install-Recommends "false";'
  } >"$root/etc/apt/apt.conf.d/90prodwheels"
  enter clean-root sh -ec 'apt-get update; apt-get install -y python3 python3-venv'
  cp -a "$root" "$trial/build-root"
  # Debian's ROCm brings sid's C and C++ runtimes, and the wheels will need them too.
  [ "$1" = cuda ] ||
    enter clean-root apt-get install -y -t sid libc6 libstdc++6 libatomic1 libgcc-s1 zlib1g
}

# set_up rocm|rocm7|cuda VENV: the roots, that toolchain, and this checkout's prodwheels in VENV.
set_up() {
  once roots make_roots "$1"
  once libraries enter build-root bash "$here/install-libraries.sh"
  # Named by the script's content, so that a folder from before a change gets the new packages.
  once "$1-$(cksum <"$checkout/scripts/debian-torch/install-$1.sh" | cut -d' ' -f1)" \
    enter build-root bash "$here/install-$1.sh"
  enter build-root sh -ec '
    [ -d "$1" ] || python3 -m venv "$1"
    "$1/bin/pip" install --quiet /prodwheels' - "$2"
}

# devel-root has no ROCm either, but the host's C++ headers and CMake, which clean-root must not have.
make_devel_root() { once devel-root-cmake fill_devel_root; }
fill_devel_root() {
  rm -rf --one-file-system "$trial/devel-root"
  cp -a "$trial/clean-root" "$trial/devel-root"
  enter devel-root apt-get install -y -t sid libc6-dev zlib1g-dev g++ make
  enter devel-root apt-get install -y cmake libpython3-dev
}
