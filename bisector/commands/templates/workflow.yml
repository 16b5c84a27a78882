# Runs every matrix each night. It fails only for what is new, and bisects that.
name: bisector

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: bisector

jobs:
  matrices:
    # For GPU platforms, name a self-hosted runner here, such as [self-hosted, gpu].
    runs-on: ubuntu-latest
    timeout-minutes: 340
    env:
      BISECTOR: ${{ vars.BISECTOR || 'ORIGIN' }}
      BISECTOR_CACHE_DIR: ${{ github.workspace }}/.bisector/cache
      BISECTOR_DISK_BUDGET: 11GB  # a hosted runner promises 14
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install bisector
        run: pip install "${BISECTOR:?set this repository variable to a git URL or wheel of bisector}"
      - name: Restore the baseline and the cache
        uses: actions/cache/restore@v5
        with:
          path: .bisector
          key: bisector-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: bisector-
      - name: Run the matrices
        run: |
          status=0
          shopt -s nullglob
          matrices=(matrices/*.yaml matrices/*.yml)
          if [ "${#matrices[@]}" = 0 ]; then
            echo "There is no matrix in matrices/, so nothing ran." | tee -a "$GITHUB_STEP_SUMMARY"
            exit 1
          fi
          runs() { find "$BISECTOR_RESULTS_DIR" -mindepth 1 -maxdepth 1 -type d | sort; }
          for matrix in "${matrices[@]}"; do
            name=$(basename "$matrix")
            export BISECTOR_RESULTS_DIR=".bisector/runs/$name"
            mkdir -p "$BISECTOR_RESULTS_DIR"
            runs | head -n -14 | xargs -r -d '\n' rm -r
            earlier=$(runs)
            bisector run "$matrix" --fail-on new --bisect-new || status=$?
            # Trouble before the first trial leaves no run, and last night's must not stand in for it.
            tonight=$(comm -13 <(echo "$earlier") <(runs))
            if [ -n "$tonight" ]; then
              bisector report "$tonight" --format markdown >> "$GITHUB_STEP_SUMMARY" || status=$?
              bisector report "$tonight" --output "reports/$name.html" || status=$?
            else
              printf '# bisector: %s\n\n**Nothing ran tonight.** The log of this job says why.\n\n' "$matrix" >> "$GITHUB_STEP_SUMMARY"
            fi
          done
          bisector cache prune --to 1GB
          exit "$status"
      - name: Keep tonight's runs as the next baseline
        if: ${{ !cancelled() }}
        uses: actions/cache/save@v5
        with:
          path: .bisector
          key: bisector-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: bisector-reports
          path: reports
