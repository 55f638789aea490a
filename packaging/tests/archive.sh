# shellcheck shell=bash
# The archive holds a binary that needs nothing of the system, with its man pages and completions.
# shellcheck source=packaging/tests/support.sh
source "$(dirname "$0")/support.sh"
needs phpunit composer readelf man
(cd "$out" && sha256 -c SHA256SUMS)
unpack_mutate
share=$here/$name/share

[ "$("$mutate" --version)" = "mutate $version" ]
exits 0 man -l "$share/man/man1/mutate-run.1"
said --changed
exits 0 bash -c "source \"\$0\" && complete -p mutate" "$share/bash-completion/completions/mutate"
grep -q '^tree-sitter ' "$share/doc/mutate/NOTICES"

exits 0 readelf --program-headers --dynamic "$mutate"
said LOAD
[ "$(grep -c -E 'INTERP|NEEDED' "$here/output")" = 0 ]

enter_example php-discount
as_user=()
if [ "$(id -u)" = 0 ]; then
  # The archive's own folder is a system with no C library at all.
  cp src/Discount.php "$here/$name"
  exits 0 chroot "$here/$name" /bin/mutate list Discount.php
  said boundary
  # The other tests run as root, so this one runs as an ordinary user.
  chown -R 65534:65534 "$here"
  as_user=(setpriv --reuid 65534 --regid 65534 --clear-groups env "HOME=$here")
fi
"${as_user[@]}" "$mutate" run --rule boundary --format json | survives '>=' '>'
