#!/bin/sh
# gcc finds this script in place of its compiler proper. It notes the command, and runs it.
unset COMPILER_PATH
set -- "$("$COLLECT_GCC" -print-prog-name="${0##*/}")" "$@"
note=$(mktemp -d "$(dirname "$0")/notes/XXXXXX") || exit 1
pwd -P >"$note/dir"
env -0 >"$note/env"
printf '%s\0' "$@" >"$note/argv"
exec "$@"
