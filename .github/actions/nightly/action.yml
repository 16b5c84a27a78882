name: Nightly
description: Restore the baseline, run `nox -s nightly`, then keep its runs and reports.
inputs:
  name:
    description: Tells this job's baseline, cache and reports from the other jobs'.
    required: true
  arguments:
    description: Matrix files, then flags for `bisector run`.
    required: true
runs:
  using: composite
  steps:
    - uses: actions/setup-python@v6
      with:
        python-version: "3.11"
    - uses: actions/cache/restore@v5
      with:
        path: .bisector/nightly
        key: runs-${{ inputs.name }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: runs-${{ inputs.name }}-
    # A self-hosted runner keeps its cache on its own disk.
    - uses: actions/cache@v5
      if: runner.environment == 'github-hosted'
      with:
        path: ~/.cache/bisector
        key: cache-${{ inputs.name }}-${{ github.run_id }}
        restore-keys: cache-${{ inputs.name }}-
    - shell: bash
      env:
        ARGUMENTS: ${{ inputs.arguments }}
        KEEP_CACHE: ${{ runner.environment == 'github-hosted' && '1GB' || '' }}
      run: |
        pip install nox uv
        read -ra arguments <<< "$ARGUMENTS"
        nox -s nightly -- "${arguments[@]}"
    - uses: actions/cache/save@v5
      if: ${{ !cancelled() }}
      with:
        path: .bisector/nightly
        key: runs-${{ inputs.name }}-${{ github.run_id }}-${{ github.run_attempt }}
    - uses: actions/upload-artifact@v6
      if: ${{ !cancelled() }}
      with:
        name: reports-${{ inputs.name }}
        path: .bisector/reports
        include-hidden-files: true
