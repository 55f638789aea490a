# shellcheck shell=bash
# The workflows pass actionlint, and the scripts pass shellcheck.
# shellcheck source=packaging/tests/support.sh
source "$(dirname "$0")/support.sh"
needs actionlint shellcheck git
cd "$repository"
actionlint .github/workflows/*.yml docs/recipes/github-*.yml
grep -r -l -E '^(#!/bin/(ba)?sh|# shellcheck shell)' packaging | xargs shellcheck --external-sources
