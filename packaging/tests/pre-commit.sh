# shellcheck shell=bash
# The real pre-commit installs the hook, which stops a commit for a survivor in its own lines alone.
# shellcheck source=packaging/tests/support.sh
source "$(dirname "$0")/support.sh"
needs pre-commit git phpunit composer
export PRE_COMMIT_HOME=$here/pre-commit
tar -x -z -f "$out/mutate-hooks-$version.tar.gz"
hooks=$here/mutate-hooks-$version
(cd "$hooks" && git init -q && git add . && git commit -q -m hooks && git tag "v$version")

enter_repository
cat >.pre-commit-config.yaml <<CONFIG
repos:
  - repo: "$hooks"
    rev: v$version
    hooks:
      - id: mutate
        args: [--no-new-survivors, --rule=boundary]
CONFIG
pre-commit install
git add .pre-commit-config.yaml
exits 1 git commit -m settings
said 'neither in vendor/bin nor on the PATH'

# Both files have a survivor, but neither is in this commit.
unpack_mutate
PATH=$(dirname "$mutate"):$PATH
exits 0 git commit -m settings
exits 0 pre-commit run --all-files

change_line
exits 1 git commit --all -m change
said src/Discount.php:11
mutate report json | survives '>=' '>'
mutate report json | jq -e '[.mutants[].file] == ["src/Discount.php"]'
