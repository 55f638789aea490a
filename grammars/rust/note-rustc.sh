#!/bin/sh
# Cargo compiles the workspace's own crates through this script. It notes the command, and runs it.
note=$(mktemp -d "$(dirname "$0")/notes/XXXXXX") || exit 1
pwd -P >"$note/dir"
env -0 >"$note/env"
printf '%s\0' "$@" >"$note/argv"
exec "$@"
