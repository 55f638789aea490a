# shellcheck shell=bash
# The crate holds all that its build needs, and installs `cargo mutate` too.
# shellcheck source=packaging/tests/support.sh
source "$(dirname "$0")/support.sh"
PATH=$path_with_rust
# The files get new times, so that cargo cannot take an earlier build for theirs.
tar -x -m -z -f "$out/mutate-cli-$version.crate"
# The checkout's compiled dependencies are reused. With a setting of its own, this build replaces none of its others.
cargo install --locked --debug --path "mutate-cli-$version" --root "$here/installed" \
  --target-dir "${CARGO_TARGET_DIR:-$repository/target}" --config profile.dev.package.mutate-cli.incremental=false
unset CARGO_TARGET_DIR

PATH=$here/installed/bin:$PATH
enter_example rust-shipping
[ "$(cargo mutate --version)" = "mutate $version" ]
cargo mutate --rule boundary --format json | survives '>=' '>'
cargo mutate report json | survives '>=' '>'
