# Fails if a candidate engine is slower than the current one, or answers differently.
# Copy it to .github/workflows/, and run it by hand or call it from the workflow that
# starts the candidate. docs/guides/release-gate.md explains the commands.
#
# Before the first run:
# - Give a self-hosted runner near the engines tokentape on its PATH. In a clone of
#   tokentape: GOBIN=/usr/local/bin go install ./cmd/tokentape
# - Put a trace on it: tokentape import ./capture --busiest 5m -o /srv/peak.jsonl.zst
#   The job sends it 12 times, so 5 minutes take an hour.
# - If the engines need a key, keep it in the secret ENGINE_API_KEY. A calling workflow
#   must pass that on.
#
# Both engines must already be serving, under the trace's model name: the job does not
# wait for one to load. It fails on any verdict but not_worse, inconclusive included.
name: Release gate

on:
  workflow_dispatch:
    inputs: &inputs
      base-url:
        description: The current engine, with no other traffic
        type: string
        required: true
      new-url:
        description: The candidate engine, with no other traffic
        type: string
        required: true
      trace:
        description: The trace's absolute path on the runner
        type: string
        required: true
  workflow_call:
    inputs: *inputs
    secrets:
      ENGINE_API_KEY:
        required: false

permissions: {}

# Two gates at once would slow each other down.
concurrency: release-gate

jobs:
  gate:
    runs-on: self-hosted
    timeout-minutes: 180
    env:
      BASE_URL: ${{ inputs.base-url }}
      NEW_URL: ${{ inputs.new-url }}
      TRACE: ${{ inputs.trace }}
      OPENAI_API_KEY: ${{ secrets.ENGINE_API_KEY }}
    steps:
      # --out adds to a folder, so the steps work in one that each job finds empty.
      - name: Is it slower?
        working-directory: ${{ runner.temp }}
        run: |
          tokentape replay "$TRACE" --base-url "$BASE_URL" --pin-output --runs 3 --out base
          tokentape replay "$TRACE" --base-url "$NEW_URL" --pin-output --runs 3 --out new
          tokentape compare base new --markdown speed.md --html speed.html \
            --fail-if 'median_ttft_ms>+10%' --fail-if 'median_tpot_ms>+10%'

      - name: Are the answers the same?
        if: ${{ !cancelled() }}
        working-directory: ${{ runner.temp }}
        run: |
          tokentape replay "$TRACE" --base-url "$BASE_URL" --greedy --runs 3 --out base-answers
          tokentape replay "$TRACE" --base-url "$NEW_URL" --greedy --runs 3 --out new-answers
          tokentape compare base-answers new-answers --markdown answers.md \
            --fail-if 'answer_drift>5%'

      - name: Write the summary
        if: ${{ !cancelled() }}
        working-directory: ${{ runner.temp }}
        run: |
          for page in speed.md answers.md; do
            if [ -f "$page" ]; then cat "$page" >>"$GITHUB_STEP_SUMMARY"; fi
          done

      # The page holds no prompts. The folders of the runs do, so they are not uploaded.
      - uses: actions/upload-artifact@v5
        if: ${{ !cancelled() }}
        with:
          name: release-gate
          path: ${{ runner.temp }}/speed.html
