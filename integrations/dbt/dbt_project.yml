name: summaryctl
version: 1.0.0
config-version: 2
require-dbt-version: [">=1.8.0", "<2.0.0"]

on-run-start:
  - "{{ summaryctl.protect_summaries() }}"
  - "{{ summaryctl.catch_up_for_tests() }}"
