# Builds and tests the packages for all four platforms. It keeps them as the artifact "packages", and publishes nothing.
name: Release
on:
  workflow_dispatch:
  push:
    tags: ["v*"]
permissions:
  contents: read
env:
  # The oldest Rust that Cargo.toml allows.
  RUSTUP_TOOLCHAIN: "1.95"
  MACOSX_DEPLOYMENT_TARGET: "11.0"
defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Check that the tag names the version
        if: github.ref_type == 'tag'
        run: |
          source packaging/common.sh
          [ "$GITHUB_REF_NAME" = "v${version:?}" ] || fail "the tag is $GITHUB_REF_NAME, but Cargo.toml has $version"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: packaging/build "$RUNNER_TEMP/out"
      - name: Run an example with the archive's binary
        run: |
          source packaging/common.sh
          tar -x -z -f "$RUNNER_TEMP/out/mutate-${version:?}-$(platform).tar.gz" -C "$RUNNER_TEMP" --strip-components 1
          "$RUNNER_TEMP/bin/mutate" run --config examples/rust-shipping/mutate.toml --format json |
            jq -e '.summary.killed > 0 and .summary.survived > 0'
      - uses: actions/upload-artifact@v6
        with:
          name: platform-${{ matrix.runner }}
          path: ${{ runner.temp }}/out
          if-no-files-found: error

  test-on-macos:
    runs-on: macos-15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: brew install php composer phpunit r meson
      - run: Rscript -e 'install.packages(c("testthat", "tinytest", "pkgbuild"), repos = "https://cloud.r-project.org")'
      # Without the variable CI, a test whose tools only Debian has says that it is skipped, and does not fail.
      - run: env -u CI cargo test --locked --lib
      # The other end-to-end tests are about Linux's namespaces, Landlock or /proc, or about Debian's packages.
      - run: >-
          env -u CI cargo test --locked --test e2e -- --include-ignored
          examples:: catalogue:: changed:: gates:: order:: flaky:: switch:: true_kills:: watch::each_save watch::a_switched

  gather:
    needs: [build, test-on-macos]
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v7
        with:
          pattern: platform-*
          path: ${{ runner.temp }}/platforms
      - name: Put the binaries of all platforms into the Composer and R packages
        run: |
          mkdir "$RUNNER_TEMP/out"
          for platform in "$RUNNER_TEMP"/platforms/*; do cp "$platform"/* "$RUNNER_TEMP/out"; done
          packaging/composer/build "$RUNNER_TEMP/out"
          packaging/r/build "$RUNNER_TEMP/out"
          packaging/checksums "$RUNNER_TEMP/out"
      - name: Install and run each package
        run: |
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
          sudo apt-get update
          sudo apt-get install -y --no-install-recommends phpunit composer r-base-core r-cran-testthat libgtest-dev
          .ci/install-packaging
          packaging/test "$RUNNER_TEMP/out" crate tutorials r composer archive grammar wheel deb action pre-commit
      - uses: actions/upload-artifact@v6
        with:
          name: packages
          path: ${{ runner.temp }}/out
          if-no-files-found: error
