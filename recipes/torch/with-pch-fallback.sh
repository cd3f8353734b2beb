#!/bin/sh
# Run a compile command; if it fails with its precompiled header, run it again without.
# A few files depend on which declarations they do not see, and they differ by version.
case " $* " in
  *" c++-header "*)
    # A precompiled header holds absolute paths: another folder's cached copy will not do.
    CCACHE_NAMESPACE=$PWD exec "$@" ;;
  *" -Winvalid-pch "*) ;;
  *) exec "$@" ;;
esac

if messages=$("$@" 2>&1); then
  [ -z "$messages" ] || printf '%s\n' "$messages" >&2
  exit 0
fi

dropping=
for word do
  shift
  [ "$word" != -Winvalid-pch ] || dropping=yes
  [ -n "$dropping" ] || set -- "$@" "$word"
  case $word in */cmake_pch.hxx) dropping= ;; esac
done
exec "$@"
