# Fails if a candidate engine is slower than the current one, or answers differently.
# Copy it to .github/workflows/, and run it by hand or call it from the workflow that
# starts the candidate. docs/guides/release-gate.md explains the commands.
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

permissions: {}

# Two gates at once would slow each other down.
concurrency: release-gate

jobs:
  gate:
    # A machine near the engines, with tokentape on its PATH.
    runs-on: self-hosted
    timeout-minutes: 180
    env:
      BASE_URL: ${{ inputs.base-url }}
      NEW_URL: ${{ inputs.new-url }}
      TRACE: ${{ inputs.trace }}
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
