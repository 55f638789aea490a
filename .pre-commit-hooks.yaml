- id: mutate
  name: mutate
  description: Tests the mutants of the lines that are being committed, with the mutate that you have installed.
  entry: packaging/pre-commit/run
  language: script
  args: [--no-new-survivors]
  types: [text]
  pass_filenames: false
  require_serial: true
  verbose: true
  stages: [pre-commit, manual]
  minimum_pre_commit_version: 3.2.0
