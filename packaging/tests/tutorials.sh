# shellcheck shell=bash
# Each tutorial, from installing to the dead survivor, prints what its page shows.
# shellcheck source=packaging/tests/support.sh
source "$(dirname "$0")/support.sh"
needs python3 g++ phpunit composer R
export PACKAGES=$out CARGO_HOME=${CARGO_HOME:-$HOME/.cargo} RUSTUP_HOME=${RUSTUP_HOME:-$HOME/.rustup}
python=$(python3 -c 'import sys; print(sys.executable)')
unset CARGO_TARGET_DIR

# The reader has a home folder and an R library of their own, and Composer asks no registry.
export HOME=$here/home R_LIBS=$here/library COMPOSER_HOME=$here/composer COMPOSER_ALLOW_SUPERUSER=1 COMPOSER_DISABLE_NETWORK=1
mkdir "$HOME" "$R_LIBS" "$COMPOSER_HOME"
echo '{"repositories": [{"packagist.org": false}]}' >"$COMPOSER_HOME/config.json"

follow() {
  "$python" "$repository/packaging/tests/tutorial.py" "$repository/docs/tutorials/$1.md"
}
follow php
follow r
PATH=$HOME/.local/bin:$PATH follow cpp
# The test of the crate runs `cargo install`, which is slow. This takes the binary that the last tutorial has installed.
PATH=$HOME/.local/bin:$path_with_rust follow rust
