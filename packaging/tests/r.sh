# shellcheck shell=bash
# R CMD check is clean, and mutate::run() works in the package that R installs.
# shellcheck source=packaging/tests/support.sh
source "$(dirname "$0")/support.sh"
needs R Rscript
package=$out/mutate_${version%%[-+]*}.tar.gz

# The check asks the repositories about dependencies, so it is given an empty one in place of CRAN.
mkdir -p empty/src/contrib
touch empty/src/contrib/PACKAGES
echo "options(repos = sapply(c('CRAN', 'BioCsoft', 'BioCann', 'BioCexp'), function(name) 'file://$here/empty'))" >profile.R
export R_PROFILE_USER=$here/profile.R
# The manual as a PDF would need LaTeX.
exits 0 R CMD check --no-manual "$package"
said 'Status: OK'

mkdir library
R CMD INSTALL --library=library "$package"
enter_example r-bonus
R_LIBS=$here/library Rscript "$repository/packaging/tests/r.R"
