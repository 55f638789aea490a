name: mutate
description: Tests the mutants of a pull request's changed lines, and reports those that no test notices.

inputs:
  args:
    description: More arguments for `mutate run`, such as a gate. Quotes join words, and nothing is expanded.
    default: ""
  base:
    description: The branch to compare with. The default is the base of the pull request.
    default: ""
  working-directory:
    description: The folder of the project.
    default: .
  binary:
    description: A mutate that is installed already, such as vendor/bin/mutate. With it, nothing is downloaded.
    default: ""
  download-url:
    description: The folder that holds the archives and SHA256SUMS. The default is this version's release on GitHub.
    default: ""
  sha256:
    description: The checksum that the archive must have. The default is the one in SHA256SUMS.
    default: ""
  install-only:
    description: If true, mutate is put on the PATH of the later steps, and is not run.
    default: "false"

# Inputs reach the scripts as variables alone, so that no shell takes them for code.
runs:
  using: composite
  steps:
    - id: install
      if: inputs.binary == ''
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/packaging/action/install"
      env:
        MUTATE_DOWNLOAD_URL: ${{ inputs.download-url }}
        MUTATE_SHA256: ${{ inputs.sha256 }}
        MUTATE_REPOSITORY: ${{ github.action_repository }}
    - if: inputs.install-only != 'true'
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      run: bash "$GITHUB_ACTION_PATH/packaging/action/run"
      env:
        MUTATE_BINARY: ${{ inputs.binary || steps.install.outputs.binary }}
        MUTATE_BASE: ${{ inputs.base }}
        MUTATE_ARGS: ${{ inputs.args }}
