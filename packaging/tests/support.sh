# shellcheck shell=bash disable=SC2034
# What every test starts with. packaging/test runs it in an empty folder, whose name has a space, and sets $out.
set -euo pipefail
# shellcheck source=packaging/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../common.sh"
out=${out:?run this through packaging/test}
here=$PWD
name=mutate-$version-$(platform)

export XDG_CACHE_HOME=$here/cache GIT_CONFIG_GLOBAL=/dev/null
export GIT_AUTHOR_NAME=test GIT_AUTHOR_EMAIL=test GIT_COMMITTER_NAME=test GIT_COMMITTER_EMAIL=test

# The tests must find neither Rust nor a mutate that was installed before.
path_with_rust=$PATH
PATH=$repository/target/packaging/tools/bin
IFS=: read -r -a folders <<<"$path_with_rust"
for folder in "${folders[@]}"; do
  [[ -e $folder/cargo || -e $folder/rustc || -e $folder/mutate ]] || PATH=$PATH:$folder
done

# Leaves the test if a program is missing, which is a failure under CI.
needs() {
  for program in "$@"; do
    command -v "$program" >/dev/null || skip "$program is missing; .ci/install and .ci/install-packaging install it"
  done
}

skip() {
  set +x
  echo "$1"
  [ -z "${CI:-}" ] || exit 1
  exit 77
}

# Copies an example, and goes into the copy.
enter_example() {
  cp -R "$repository/examples/$1" "$here/a project"
  cd "$here/a project"
  rm -rf .mutate target
}

# Unpacks the archive, and sets $mutate to its binary.
unpack_mutate() {
  tar -x -z -f "$out/$name.tar.gz" -C "$here"
  mutate=$here/$name/bin/mutate
}

# survives ORIGINAL REPLACEMENT reads a run's JSON, and asserts that this mutant has survived.
survives() {
  jq -e -n --arg original "$1" --arg replacement "$2" \
    'input.mutants | any(.original == $original and .replacement == $replacement and .status == "survived")'
}

# exits CODE COMMAND... asserts the command's exit code, and keeps its output for `said`.
exits() {
  local code=0
  "${@:2}" >"$here/output" 2>&1 || code=$?
  cat "$here/output"
  [ "$code" = "$1" ]
}

said() {
  grep -q -F -e "$1" "$here/output"
}

# Makes a repository with two files whose boundaries are not tested. The first is committed, and the second is not.
enter_repository() {
  enter_example php-discount
  git init -q -b main
  git add .
  git commit -q -m first
  sed 's/class Discount/class Rebate/' src/Discount.php >src/Rebate.php
}

# Changes the line of the first file's boundary, and not what it does.
change_line() {
  sed -i 's|>= 100) {|& // changed|' src/Discount.php
}

needs jq
set -x
