name: dprov
description: Run an AI agent, gate its runs against a baseline, and report on the pull request.
branding:
  icon: git-pull-request
  color: purple

inputs:
  command:
    description: The Bash command that runs the agent or its tests.
    required: true
  golden:
    description: A baseline or trace file, or a folder of them.
    required: true
  cases:
    description: >-
      A JSON Lines or CSV file. The command runs once for each row, which is in $DPROV_CASE as JSON.
      A word of the command such as {input} stands for that column's value.
    default: ""
  loop:
    description: Set it to true if the command loops over the rows of the file that $DPROV_CASES names.
    default: ""
  jobs:
    description: How many of those test cases run at a time. By default one.
    default: ""
  max-reruns:
    description: How often a suspect test case may be run again. By default the settings decide, else 12 with cases.
    default: ""
  playback:
    description: A folder of recordings that answer the model calls, so that no key is needed.
    default: ""
  on-miss:
    description: With playback, what a request that was not recorded gets (fail or live). By default fail.
    default: ""
  record:
    description: A folder to record the model calls in, to reproduce a red run. It is not uploaded.
    default: ""
  repeat:
    description: How many times to run the command.
    default: "1"
  confirm:
    description: With no re-runs, how many more times to run it before failing on a doubtful finding.
    default: "0"
  fail-on:
    description: The lowest severity that fails (low, medium or high). By default the settings decide.
    default: ""
  config:
    description: The settings file. By default the nearest dprov.toml or pyproject.toml.
    default: ""
  working-directory:
    description: Where the command runs, and where the paths above start.
    default: .
  name:
    description: Names the comment and the artifact. Give each gate of a pull request its own.
    default: dprov
  comment:
    description: Whether to keep a comment on the pull request up to date.
    default: "true"
  upload:
    description: Whether to upload the reports as an artifact.
    default: "true"
  github-token:
    description: Writes the comment. The agent's command does not get it.
    default: ${{ github.token }}

outputs:
  verdict:
    description: pass, regression, inconclusive, or error when the gate could not run.
    value: ${{ steps.gate.outputs.verdict }}
  reports:
    description: The folder with report.html, report.md and junit.xml.
    value: ${{ steps.gate.outputs.reports }}

runs:
  using: composite
  steps:
    # The project's own dprov wins, so that CI and developers use one version. Otherwise this action's copy
    # goes into an environment of its own, where it cannot change the agent's packages.
    - name: Find or install dprov
      id: install
      shell: bash
      run: |
        if ! dprov=$(command -v dprov); then
          venv=$(mktemp -d "$RUNNER_TEMP/dprov-venv.XXXXXX")
          python3 -m venv "$venv"
          "$venv/bin/pip" install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH"
          dprov="$venv/bin/dprov"
        fi
        echo "dprov=$dprov" >> "$GITHUB_OUTPUT"

    - name: Run the agent and gate it
      id: gate
      shell: bash
      env:
        GATE_DPROV: ${{ steps.install.outputs.dprov }}
        GATE_COMMAND: ${{ inputs.command }}
        GATE_GOLDEN: ${{ inputs.golden }}
        GATE_CASES: ${{ inputs.cases }}
        GATE_LOOP: ${{ inputs.loop }}
        GATE_JOBS: ${{ inputs.jobs }}
        GATE_MAX_RERUNS: ${{ inputs.max-reruns }}
        GATE_PLAYBACK: ${{ inputs.playback }}
        GATE_ON_MISS: ${{ inputs.on-miss }}
        GATE_RECORD: ${{ inputs.record }}
        GATE_REPEAT: ${{ inputs.repeat }}
        GATE_CONFIRM: ${{ inputs.confirm }}
        GATE_FAIL_ON: ${{ inputs.fail-on }}
        GATE_CONFIG: ${{ inputs.config }}
        GATE_DIRECTORY: ${{ inputs.working-directory }}
      run: |
        reports=$(mktemp -d "$RUNNER_TEMP/dprov-reports.XXXXXX")
        status=0
        GATE_LOOP=${GATE_LOOP#false}
        cd -- "$GATE_DIRECTORY" &&
          "$GATE_DPROV" run --golden="$GATE_GOLDEN" --repeat="$GATE_REPEAT" --confirm="$GATE_CONFIRM" \
          ${GATE_CASES:+--script "--cases=$GATE_CASES"} ${GATE_JOBS:+"--jobs=$GATE_JOBS"} \
          ${GATE_MAX_RERUNS:+"--max-reruns=$GATE_MAX_RERUNS"} ${GATE_LOOP:+--loop} \
          ${GATE_PLAYBACK:+"--playback=$GATE_PLAYBACK"} ${GATE_ON_MISS:+"--on-miss=$GATE_ON_MISS"} \
          ${GATE_RECORD:+"--record=$GATE_RECORD"} \
          ${GATE_FAIL_ON:+"--fail-on=$GATE_FAIL_ON"} ${GATE_CONFIG:+"--config=$GATE_CONFIG"} \
          --html="$reports/report.html" --markdown="$reports/report.md" --junit="$reports/junit.xml" \
          -- bash -eo pipefail -c "$GATE_COMMAND" || status=$?
        case $status in
          0) verdict=pass ;;
          1) verdict=regression ;;
          3) verdict=inconclusive ;;
          *) verdict=error ;;
        esac
        # Without this, the comment would go on showing the last commit's verdict.
        if [ ! -s "$reports/report.md" ]; then
          verdict=error
          printf '## dprov: error\n\nThe gate could not run. The log of the job says why.\n' > "$reports/report.md"
        fi
        cat "$reports/report.md" >> "$GITHUB_STEP_SUMMARY"
        printf 'verdict=%s\nreports=%s\n' "$verdict" "$reports" >> "$GITHUB_OUTPUT"

    - name: Upload the reports
      id: upload
      if: inputs.upload == 'true'
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.name }}
        path: ${{ steps.gate.outputs.reports }}
        overwrite: true

    - name: Comment on the pull request
      if: ${{ !cancelled() && inputs.comment == 'true' && steps.gate.outputs.reports != '' }}
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.github-token }}
        GATE_DPROV: ${{ steps.install.outputs.dprov }}
        GATE_NAME: ${{ inputs.name }}
        GATE_REPORTS: ${{ steps.gate.outputs.reports }}
        GATE_LINK: ${{ steps.upload.outputs.artifact-url }}
      run: |
        "$GATE_DPROV" comment --name="$GATE_NAME" --link="$GATE_LINK" "$GATE_REPORTS/report.md" ||
          echo "::warning title=dprov::The comment was not written. The job summary has the report."

    - name: Fail unless the gate passed
      if: steps.gate.outputs.verdict != 'pass'
      shell: bash
      env:
        GATE_VERDICT: ${{ steps.gate.outputs.verdict }}
      run: |
        echo "::error title=dprov::The verdict is $GATE_VERDICT. The job summary has the report."
        exit 1
