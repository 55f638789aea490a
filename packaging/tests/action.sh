# shellcheck shell=bash
# The Action's steps run with the variables that GitHub gives them, and download from a local folder.
# shellcheck source=packaging/tests/support.sh
source "$(dirname "$0")/support.sh"
needs curl git phpunit composer
tar -x -z -f "$out/mutate-hooks-$version.tar.gz"
steps=$here/mutate-hooks-$version/packaging/action
release=$here/server/owner/repository/releases/download/v$version
mkdir -p "$release" runner
cp "$out/SHA256SUMS" "$release"
export RUNNER_TEMP=$here/runner GITHUB_SERVER_URL=file://${here// /%20}/server MUTATE_REPOSITORY=owner/repository
export GITHUB_PATH=$here/path GITHUB_OUTPUT=$here/outputs GITHUB_STEP_SUMMARY=$here/summary

leaves_nothing() {
  exits 2 bash "$steps/install"
  said "$1"
  [[ -z $(find "$RUNNER_TEMP" -type f) && ! -e $GITHUB_PATH && ! -e $GITHUB_OUTPUT ]]
}
archive=$release/$name.tar.gz
leaves_nothing 'cannot download'
head -c 1000000 "$out/$name.tar.gz" >"$archive"
leaves_nothing 'has the checksum'
cp "$out/$name.tar.gz" "$archive"
MUTATE_SHA256=0123 leaves_nothing 'and not 0123'
printf damaged | dd of="$archive" bs=1 seek=1000000 conv=notrunc
leaves_nothing 'has the checksum'

cp "$out/$name.tar.gz" "$archive"
bash "$steps/install"
MUTATE_BINARY=$(sed -n 's/^binary=//p' "$GITHUB_OUTPUT")
[ "$MUTATE_BINARY" = "$(cat "$GITHUB_PATH")/mutate" ]

# The base's name and the arguments look like code, and must stay text.
export MUTATE_BINARY GITHUB_BASE_REF="a;\$(>ran)"
enter_repository
git add .
git commit -q -m second
git update-ref "refs/remotes/origin/$GITHUB_BASE_REF" HEAD
change_line
git commit -q --all -m third
MUTATE_ARGS="--rule boundary --exclude '\$(touch ran) b' --no-new-survivors" exits 1 bash "$steps/run"
[ ! -e ran ]
said 'file=src/Discount.php,line=11'
grep -q Discount.php "$GITHUB_STEP_SUMMARY"
"$MUTATE_BINARY" report json | survives '>=' '>'
"$MUTATE_BINARY" report json | jq -e '[.mutants[].file] == ["src/Discount.php"]'

# A run that fails must not report the one before it.
rm "$GITHUB_STEP_SUMMARY"
MUTATE_BASE=missing exits 2 bash "$steps/run"
[ ! -e "$GITHUB_STEP_SUMMARY" ]

# With no gate, a survivor is no failure.
cd "$here"
MUTATE_ARGS="--rule boundary --config 'a project/mutate.toml'" exits 0 bash "$steps/run"
grep -q Discount.php "$GITHUB_STEP_SUMMARY"
