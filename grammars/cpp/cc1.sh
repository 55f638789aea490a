#!/bin/sh
# gcc finds this script in place of its compiler proper. It records the command, and runs it.
unset COMPILER_PATH
set -- "$("$COLLECT_GCC" -print-prog-name="${0##*/}")" "$@"
recording=$(mktemp -d "$(dirname "$0")/recordings/XXXXXX") || exit 1
pwd -P >"$recording/dir"
env -0 >"$recording/env"
printf '%s\0' "$@" >"$recording/argv"
exec "$@"
