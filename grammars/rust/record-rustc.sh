#!/bin/sh
# Cargo compiles the workspace's own crates through this script. It records the command, and runs it.
recording=$(mktemp -d "$(dirname "$0")/recordings/XXXXXX") || exit 1
pwd -P >"$recording/dir"
env -0 >"$recording/env"
printf '%s\0' "$@" >"$recording/argv"
exec "$@"
