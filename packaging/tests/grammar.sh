# shellcheck shell=bash
# The static binary loads a user's own grammar, and refuses one that it cannot load.
# shellcheck source=packaging/tests/support.sh
source "$(dirname "$0")/support.sh"
needs cc python3
unpack_mutate
manifest=$(cd "$repository" && PATH=$path_with_rust cargo metadata --locked --format-version 1 --filter-platform host-tuple |
  jq -r '.packages[] | select(.name == "tree-sitter-python") | .manifest_path')
sources=$(dirname "$manifest")/src
enter_example python-language

cc -c -fPIC -fstack-protector-all -I "$sources" "$sources"/*.c
cc -shared parser.o scanner.o -o python/python.so
"$mutate" run --format json | survives '>=' '>'

# Alpine and Arch pack a library's relocations by default.
exits 0 "$mutate" list
mv "$here/output" "$here/expected"
cc -shared -s -Wl,-z,pack-relative-relocs parser.o scanner.o -o python/python.so
exits 0 "$mutate" list
cmp "$here/output" "$here/expected"

truncate -s 20000 python/python.so
exits 2 "$mutate" list
said 'not a whole shared library'

refuses() {
  echo "$1" | cc -shared -fPIC -x c - -o python/python.so
  exits 2 "$mutate" list
  said "$2"
}
refuses 'void* other(void) { return 0; }' 'no grammar under the symbol'
refuses '__thread int x; void* tree_sitter_python(void) { return &x; }' 'thread-local'
refuses 'char* getenv(const char*); void* tree_sitter_python(void) { return getenv("A"); }' 'getenv'
said 'cargo install'
