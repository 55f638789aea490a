# Fails a pull request whose changed lines have a mutant that no test notices.
name: Mutation gate
on: pull_request
permissions:
  contents: read
jobs:
  mutate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the merge base must be in the clone
      # Install your project's toolchain here.
      - run: cargo install --locked --git "$MUTATE_REPOSITORY" mutate-cli
        env:
          MUTATE_REPOSITORY: ${{ vars.MUTATE_REPOSITORY }}
      - run: mutate run --changed --base "origin/$GITHUB_BASE_REF" --no-new-survivors
      - if: ${{ !cancelled() }}
        run: |
          mutate report github
          mutate report markdown >>"$GITHUB_STEP_SUMMARY"
