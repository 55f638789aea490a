# Tests all mutants on four machines, and applies the gates to the merged result.
name: Mutation shards
on:
  workflow_dispatch:
  schedule:
    - cron: "0 3 * * 1"
permissions:
  contents: read
jobs:
  shard:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v5
      # Install your project's toolchain here.
      - uses: OWNER/mutate@VERSION # the repository that holds mutate, and the tag of a release
        with:
          install-only: true
      - run: mutate run --shard ${{ matrix.shard }}/4 --format json >"$RUNNER_TEMP/shard-${{ matrix.shard }}.json"
      - uses: actions/upload-artifact@v6
        with:
          name: shard-${{ matrix.shard }}
          path: ${{ runner.temp }}/shard-${{ matrix.shard }}.json
  merge:
    needs: shard
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: OWNER/mutate@VERSION # the repository that holds mutate, and the tag of a release
        with:
          install-only: true
      - uses: actions/download-artifact@v7
        with:
          path: ${{ runner.temp }}/shards
          merge-multiple: true
      - run: mutate merge "$RUNNER_TEMP"/shards/*.json --min-score 70
      - if: ${{ !cancelled() }}
        run: mutate report markdown >>"$GITHUB_STEP_SUMMARY"
