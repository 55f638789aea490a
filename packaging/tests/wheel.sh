# shellcheck shell=bash
# uvx runs the wheel, and uv installs it as a tool, as pipx does.
# shellcheck source=packaging/tests/support.sh
source "$(dirname "$0")/support.sh"
needs uv uvx cmake g++
export UV_OFFLINE=1 UV_NO_CONFIG=1 UV_CACHE_DIR=$here/uv UV_TOOL_DIR=$here/tools UV_TOOL_BIN_DIR=$here/bin
export UV_PYTHON=$repository/target/packaging/tools/bin/python
wheel=$(compgen -G "$out/mutate_cli-*_$(uname -m).whl" | grep linux)
[[ $wheel = *musllinux* ]]

[ "$(uvx --from "$wheel" mutate --version)" = "mutate $version" ]
uv tool install "$wheel"
[ -f "$here/tools/mutate-cli/share/man/man1/mutate.1" ]
enter_example cpp-cmake
"$here/bin/mutate" run --rule integer --format json | survives 400 401
