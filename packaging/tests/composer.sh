# shellcheck shell=bash
# Composer installs the package, and vendor/bin/mutate behaves as the binary does.
# shellcheck source=packaging/tests/support.sh
source "$(dirname "$0")/support.sh"
needs phpunit composer
export COMPOSER_HOME=$here/composer COMPOSER_ALLOW_SUPERUSER=1 COMPOSER_DISABLE_NETWORK=1
enter_example php-discount
# The example's own requirements would need Packagist.
jq 'del(."require-dev") | .repositories = [{"packagist.org": false}]' composer.json >changed.json
mv changed.json composer.json
mkdir "$here/artifacts"
cp "$out/mutate-composer-$version.zip" "$here/artifacts"
composer config repositories.mutate artifact "$here/artifacts"
composer require --dev --no-interaction --no-audit "mutate/mutate:$version"

# Some ways to unpack a zip file leave the binary so.
binary=vendor/mutate/mutate/platforms/$(platform)/mutate
chmod -x "$binary"
vendor/bin/mutate run --rule boundary --format json | survives '>=' '>'

# Arguments, stdin and exit codes pass through, whether or not PHP can replace its own process.
diff -u /dev/null src/Discount.php >"$here/diff" || true
for disabled in "" pcntl_exec; do
  wrapper=(php -d "disable_functions=$disabled" vendor/bin/mutate)
  exits 2 "${wrapper[@]}" list "it's \"no\" \$file"
  said "it's \"no\" \$file"
  exits 0 "${wrapper[@]}" list --in-diff - <"$here/diff"
  said boundary
done

rm "$binary"
exits 2 vendor/bin/mutate --version
said "no binary for $(platform)"
