# shellcheck shell=bash disable=SC2034
# What the scripts in this folder share. The version is read from Cargo.toml, and is written nowhere else.

# With CDPATH set, cd would print the folder too.
unset CDPATH
repository=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
version=$(sed -n '/^version = /{s/.*"\(.*\)".*/\1/p;q;}' "$repository/Cargo.toml")

fail() {
  echo "error: $*" >&2
  exit 2
}

# Prints the name that packages for this machine have, such as linux-x86_64.
platform() {
  case "$(uname -s) $(uname -m)" in
    "Linux x86_64") echo linux-x86_64 ;;
    "Linux aarch64") echo linux-aarch64 ;;
    "Darwin x86_64") echo macos-x86_64 ;;
    "Darwin arm64") echo macos-aarch64 ;;
    *) fail "mutate runs on Linux and macOS, on x86-64 and Arm, and this is $(uname -sm). On Windows, use WSL." ;;
  esac
}

sha256() {
  if command -v sha256sum >/dev/null; then sha256sum "$@"; else shasum -a 256 "$@"; fi
}

# pack FILE FOLDER writes a .tar.gz of the folder, with no trace of the user who built it.
pack() {
  local owner=(--owner 0 --group 0)
  [ "$(uname -s)" != Darwin ] || owner=(--uid 0 --gid 0)
  COPYFILE_DISABLE=1 tar -c -f - --format ustar "${owner[@]}" --numeric-owner -C "$(dirname "$2")" "$(basename "$2")" |
    gzip -n "-${COMPRESSION:-9}" >"$1"
}

# unpack_archives OUT FOLDER unpacks each platform's archive in OUT to FOLDER/PLATFORM.
unpack_archives() {
  local archive name
  for archive in "$1/mutate-$version-"*.tar.gz; do
    [ -f "$archive" ] || fail "$1 holds no archive of mutate $version"
    name=$(basename "$archive" .tar.gz)
    name=${name#"mutate-$version-"}
    mkdir -p "$2/$name"
    tar -x -z -f "$archive" -C "$2/$name" --strip-components 1
  done
}
