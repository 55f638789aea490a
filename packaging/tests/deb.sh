# shellcheck shell=bash
# dpkg installs and removes the .deb. It does so in a private root, which leaves the system as it is.
# shellcheck source=packaging/tests/support.sh
source "$(dirname "$0")/support.sh"
needs dpkg phpunit composer
root=$here/root
mkdir -p "$root/var/lib/dpkg"
dpkg=(env "PATH=$PATH:/usr/sbin:/sbin" dpkg "--root=$root" "--log=$here/dpkg.log" --force-not-root)
"${dpkg[@]}" --install "$out/mutate_$(echo "$version" | tr - '~')_$(dpkg --print-architecture).deb"

for file in man/man1/mutate.1.gz bash-completion/completions/mutate zsh/vendor-completions/_mutate doc/mutate/copyright; do
  [ -s "$root/usr/share/$file" ]
done
enter_example php-discount
"$root/usr/bin/mutate" run --rule boundary --format json | survives '>=' '>'

"${dpkg[@]}" --purge mutate
[ ! -e "$root/usr/bin/mutate" ]
