# The image must hold mutate and your project's toolchain.
mutate-changes:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: 0
  script:
    - mutate run --changed --base "$CI_MERGE_REQUEST_DIFF_BASE_SHA" --no-new-survivors
  after_script:
    - mutate report gitlab -o code-quality.json
  artifacts:
    when: always
    reports:
      codequality: code-quality.json

mutate-shard:
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  parallel: 4
  script:
    - mutate run --shard auto --format json >"shard-$CI_NODE_INDEX.json"
  artifacts:
    paths: ["shard-*.json"]

mutate-merge:
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  needs: [mutate-shard]
  script:
    - mutate merge shard-*.json --min-score 70
