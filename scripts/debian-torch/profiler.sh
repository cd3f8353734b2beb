#!/usr/bin/env bash
# After run.sh: build torch for a second Python in the same work folder, then run torch's own
# profiler tests on that wheel and on the released 2.6.0, and compare. They skip themselves on 3.13.
#
# PYTHON must keep all of itself in one folder, as uv's, pyenv's and conda's do.
set -euo pipefail

case ${1:-}:${3:+python} in
  sm_*:python) ;;
  *) echo "usage: $0 sm_90 DIR PYTHON [FLAGS FOR prodwheels build...]" >&2; exit 2 ;;
esac
target=$1 trial=$(realpath -m "$2/cuda")
read -r version prefix < <("$3" -c 'import sys; print("%d.%d" % sys.version_info[:2], sys.base_prefix)')
[ "$prefix" != /usr ] || { echo "$3 is the system's. Give one of uv, pyenv or conda." >&2; exit 2; }
python=$prefix/bin/python$version
shift 3
source "$(dirname "$0")/roots.sh"

# The tests symbolise stacks with addr2line, which clean-root must not have.
make_test_root() {
  cp -aT "$trial/clean-root" "$trial/test-root"
  enter test-root apt-get install -y binutils
}
once test-root make_test_root
for root in build-root test-root; do
  mkdir -p "$trial/$root$prefix"
  once "python$version-$root" cp -aT "$prefix" "$trial/$root$prefix"
done

# outcomes NAME PIP_ARGUMENTS: NAME.txt gets each test's outcome, with that torch in a new venv.
outcomes() {
  # shellcheck disable=SC2016
  enter test-root sh -ec '
    "$1" -m venv --clear "/opt/$2"
    "/opt/$2/bin/pip" install --quiet --no-compile $3 expecttest numpy psutil pytest
    cd "$(mktemp -d)"
    cp /trial/pytorch/test/profiler/* .
    "/opt/$2/bin/pytest" -v test_profiler.py >"/trial/profiler-$2.log" 2>&1 || true' \
    - "$python" "$@"
  grep -Eo '^test_profiler.py::\S+ [A-Z]+' "$trial/shared/profiler-$1.log" >"$trial/$1.txt"
  grep -q PASSED "$trial/$1.txt"
}
once "released-$version" outcomes released torch==2.6.0

wheels=/trial/wheels-$version
time enter build-root nice /trial/tool/bin/prodwheels build torch --targets "$target" \
  --profile quick --python "$python" --source /trial/pytorch \
  --recipe-dir /prodwheels/recipes/overlays/debian --work-dir /trial/build --output-dir "$wheels" "$@"
outcomes ours "--find-links $wheels $wheels/torch-*.whl"
# Debian's source has no ittapi, so the overlay builds without it and its test must skip.
sed '/::TestProfilerITT::/s/PASSED$/SKIPPED/' "$trial/released.txt" | diff - "$trial/ours.txt"
echo "The same outcomes as the released torch, but that Intel's ITT is not built:"
cut -d' ' -f2 "$trial/ours.txt" | sort | uniq -c
