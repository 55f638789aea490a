#!/bin/sh
# Compiles the workspace's own crates in a switched build. They are built once and never debugged,
# so incremental state and debug information would only cost time.
after_flag=
for word; do
  shift
  case $after_flag$word in
    -C) after_flag=" " ;;
    " incremental="* | " debuginfo="* | " split-debuginfo="*) after_flag= ;;
    " "*) after_flag=; set -- "$@" -C "$word" ;;
    *) set -- "$@" "$word" ;;
  esac
done
# The quickest table of switches needs `unsafe`, which many crates forbid.
exec sh "$(dirname "$0")/lenient" "$@" --force-warn unsafe_code
