#!/bin/sh
# Cargo starts each test program through this script, which records how, so that it can be run again
# without cargo. Doctests are kept too, since rustdoc would compile them anew each time.
recordings=$(dirname "$0")/programs
run=$(mktemp -d "$recordings/XXXXXXXX") || exit 1
case $1 in
  */rustdoctest*/*)
    ln "$1" "$run/program" 2>/dev/null || cp "$1" "$run/program" || exit 1
    shift
    set -- "$run/program" "$@"
    # With this, merged doctests each get a process of their own, as they do without a runner.
    export RUSTDOC_DOCTEST_BIN_PATH="$run/program"
    ;;
esac
pwd -P >"$run/dir"
env -0 >"$run/env"
printf '%s\0' "$@" >"$run/argv"
"$@" >"$run/output" 2>&1
status=$?
echo "$status" >"$run/status"
cat "$run/output"
basename "$run" >>"$recordings.order"
exit "$status"
