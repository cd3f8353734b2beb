#!/usr/bin/env bash
# On Debian 12: install hipcc and the host compiler, then make .venv with prodwheels,
# NVIDIA's compiler wheels and the test tools. Arguments go to prodwheels afterwards:
#
#   scripts/setup.sh build --targets gfx90a,sm_90 --output-dir wheelhouse
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/..")

packages=(ca-certificates g++ git hipcc libamdhip64-dev python3-dev python3-venv)
packages+=(ccache distcc librocrand-dev redis-server sccache)  # For the tests.
missing=()
for package in "${packages[@]}"; do
  dpkg-query --show --showformat='${Status}' "$package" 2>/dev/null | grep -q ' installed$' ||
    missing+=("$package")
done
if [ ${#missing[@]} -gt 0 ]; then
  as_root=(env DEBIAN_FRONTEND=noninteractive)
  [ "$(id -u)" = 0 ] || as_root=(sudo "${as_root[@]}")
  "${as_root[@]}" apt-get update --quiet
  "${as_root[@]}" apt-get install --quiet --yes --no-install-recommends "${missing[@]}"
fi

[ -x "$checkout/.venv/bin/pip" ] || python3 -m venv "$checkout/.venv"
"$checkout/.venv/bin/pip" install --quiet --editable "$checkout[dev,cuda]"

[ $# = 0 ] || exec "$checkout/.venv/bin/prodwheels" "$@"
