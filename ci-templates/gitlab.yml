# Runs an agent under `dprov run`, gates it, publishes the reports and keeps one merge request comment up to date.
#
#   include:
#     - local: ci/dprov.yml    # a copy of this file
#
#   agent-gate:
#     extends: .dprov
#     before_script:
#       - pip install -r requirements.txt
#       - pip install "git+https://HOST/OWNER/dprov-otel.git@REF"    # your copy of dprov, at a tag or commit
#     variables:
#       DPROV_COMMAND: python tests/run_agent.py
#       DPROV_GOLDEN: baselines
#       DPROV_CASES: cases.jsonl    # optional: run the command for each row, with {input} or $DPROV_CASE
#       DPROV_LOOP: "1"             # optional: the command loops over the rows itself
#       DPROV_PLAYBACK: tapes       # optional: answer model calls from these recordings
#       DPROV_ON_MISS: live         # optional: what they lack goes to the real model
#
# The comment needs a masked variable DPROV_GITLAB_TOKEN: an access token with the `api` scope.
.dprov:
  image: python:3.12
  variables:
    DPROV_REPEAT: "1"
    DPROV_CONFIRM: "0"
    # GitLab expands variables within DPROV_COMMAND. This one expands to itself, for the shell of each case.
    DPROV_CASE:
      value: ${DPROV_CASE}
      expand: false
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  script:
    - |
      reports="$CI_PROJECT_DIR/dprov-reports"
      mkdir -p "$reports"
      rm -f "$reports/report.html" "$reports/report.md" "$reports/junit.xml"
      status=0
      env -u DPROV_GITLAB_TOKEN -u DPROV_CASE dprov run --golden="${DPROV_GOLDEN:?}" \
        --repeat="$DPROV_REPEAT" --confirm="$DPROV_CONFIRM" \
        ${DPROV_CASES:+--script "--cases=$DPROV_CASES"} ${DPROV_JOBS:+"--jobs=$DPROV_JOBS"} \
        ${DPROV_MAX_RERUNS:+"--max-reruns=$DPROV_MAX_RERUNS"} ${DPROV_LOOP:+--loop} \
        ${DPROV_PLAYBACK:+"--playback=$DPROV_PLAYBACK"} ${DPROV_ON_MISS:+"--on-miss=$DPROV_ON_MISS"} \
        ${DPROV_RECORD:+"--record=$DPROV_RECORD"} \
        ${DPROV_FAIL_ON:+"--fail-on=$DPROV_FAIL_ON"} ${DPROV_CONFIG:+"--config=$DPROV_CONFIG"} \
        --html="$reports/report.html" --markdown="$reports/report.md" --junit="$reports/junit.xml" \
        -- sh -ec "${DPROV_COMMAND:?}" || status=$?
      if [ ! -s "$reports/report.md" ]; then
        printf '## dprov: error\n\nThe gate could not run. The log of the job says why.\n' > "$reports/report.md"
      fi
      dprov comment --name="$CI_JOB_NAME" --link="$CI_JOB_URL/artifacts/file/dprov-reports/report.html" \
        "$reports/report.md" || echo "The comment was not written. The job's artifacts have the report."
      exit "$status"
  artifacts:
    when: always
    paths:
      - dprov-reports/
    reports:
      junit: dprov-reports/junit.xml
