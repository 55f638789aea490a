# Tests all mutants on four machines, and applies the gates to the merged result.
name: Mutation shards
on:
  workflow_dispatch:
  schedule:
    - cron: "0 3 * * 1"
permissions:
  contents: read
env:
  MUTATE_REPOSITORY: ${{ vars.MUTATE_REPOSITORY }}
jobs:
  shard:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
      # Install your project's toolchain here.
      - run: cargo install --locked --git "$MUTATE_REPOSITORY" mutate-cli
      - run: mutate run --shard ${{ matrix.shard }}/4 --format json >"$RUNNER_TEMP/shard-${{ matrix.shard }}.json"
      - uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.shard }}
          path: ${{ runner.temp }}/shard-${{ matrix.shard }}.json
  merge:
    needs: shard
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: cargo install --locked --git "$MUTATE_REPOSITORY" mutate-cli
      - uses: actions/download-artifact@v4
        with:
          path: ${{ runner.temp }}/shards
          merge-multiple: true
      - run: mutate merge "$RUNNER_TEMP"/shards/*.json --min-score 70
      - if: ${{ !cancelled() }}
        run: mutate report markdown >>"$GITHUB_STEP_SUMMARY"
