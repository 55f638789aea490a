#!/bin/sh
# Compiles the workspace's own crates so that the named lints only warn, even where they are denied.
for lint in $MUTATE_WARNINGS; do
  set -- "$@" --force-warn "$lint"
done
exec "$@"
