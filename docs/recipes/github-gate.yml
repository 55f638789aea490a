# Fails a pull request whose changed lines have a mutant that no test notices.
name: Mutation gate
on: pull_request
permissions:
  contents: read
jobs:
  mutate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # the merge base must be in the clone
      # Install your project's toolchain here.
      - uses: OWNER/mutate@VERSION # the repository that holds mutate, and the tag of a release
        with:
          args: --no-new-survivors
