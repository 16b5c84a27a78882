# Each week, opens a pull request with the newest lock that passes, and the cause of each hold.
# Under Settings, Actions, General, allow GitHub Actions to create pull requests.
name: bisector upgrade

on:
  schedule:
    - cron: "43 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

concurrency: bisector-upgrade

jobs:
  # This job runs releases that nobody has reviewed, so it has no right to write.
  upgrade:
    runs-on: ubuntu-latest
    timeout-minutes: 340
    env:
      BISECTOR: ${{ vars.BISECTOR || 'ORIGIN' }}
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
      - name: Find the newest lock that passes
        run: |
          status=0
          proposal="$RUNNER_TEMP/proposal"
          export BISECTOR_RESULTS_DIR="$RUNNER_TEMP/results"
          mkdir -p "$proposal"
          bisector upgrade --write -- COMMAND || status=$?
          if [ "$status" -le 1 ]; then
            bisector report --output "$proposal/report.html"
            bisector report --output "$proposal/body.md"
            cat "$proposal/body.md" >> "$GITHUB_STEP_SUMMARY"
            cp pyproject.toml uv.lock "$proposal"
          fi
          exit "$status"
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: proposal
          path: ${{ runner.temp }}/proposal

  propose:
    needs: upgrade
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v6
      - uses: actions/download-artifact@v7
        with:
          name: proposal
          path: ${{ runner.temp }}/proposal
      - name: Open or update the pull request
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          proposal="$RUNNER_TEMP/proposal"
          branch=bisector/upgrade
          bot='41898282+github-actions[bot]@users.noreply.github.com'
          cp "$proposal/pyproject.toml" "$proposal/uv.lock" .
          if git diff --quiet; then
            echo "There is nothing to upgrade."
            exit 0
          fi
          earlier=$(git ls-remote origin "refs/heads/$branch" | cut -f1)
          open=$(gh pr list --head "$branch" --json number --jq '.[0].number // empty')
          if [ -n "$earlier" ] && [ -n "$open" ]; then
            git fetch --quiet --depth 1 origin "$branch"
            if [ "$(git log -1 --format=%ce FETCH_HEAD)" != "$bot" ]; then
              echo "Somebody has added to $branch, so it is left as it is. Merge or close its pull request."
              exit 1
            fi
          fi
          title=$(head -n 1 "$proposal/body.md" | cut -c 3-)
          git -c user.name='github-actions[bot]' -c user.email="$bot" commit --quiet --all --message "$title"
          git push --quiet --force-with-lease="$branch:$earlier" origin "HEAD:refs/heads/$branch"
          if [ -n "$open" ]; then
            gh pr edit "$open" --title "$title" --body-file "$proposal/body.md"
          else
            gh pr create --head "$branch" --base "$GITHUB_REF_NAME" --title "$title" --body-file "$proposal/body.md"
          fi
