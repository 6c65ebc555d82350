# For `promtool test rules`: each alert is quiet at one time, and fires at another.
rule_files: [../../deploy/prometheus/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - series: 'up{job="hypercell", instance="m:15860"}'
        values: 1x9 0x50
    alert_rule_test:
      - {eval_time: 10m, alertname: HypercellMonitorDown}
      - eval_time: 13m
        alertname: HypercellMonitorDown
        exp_alerts:
          - exp_labels: {severity: warning, job: hypercell, instance: "m:15860"}
            exp_annotations:
              summary: The monitor at m:15860 does not answer, so no other alert can fire.
  - interval: 1m
    input_series:
      - series: 'hypercell_catalog_up'
        values: 1x9 0x50
    alert_rule_test:
      - {eval_time: 10m, alertname: HypercellCatalogDown}
      - eval_time: 11m
        alertname: HypercellCatalogDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The catalog cannot be read. Range servers stop serving when their leases run out.
  - interval: 1m
    input_series:
      - series: 'hypercell_master_up'
        values: 0x60
      - series: 'hypercell_catalog_up'
        values: 0x9 1x50
    alert_rule_test:
      - {eval_time: 9m, alertname: HypercellNoActiveMaster}
      - eval_time: 12m
        alertname: HypercellNoActiveMaster
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: There is no active master. A range server that dies now is not replaced.
  - interval: 1m
    input_series:
      - series: 'hypercell_ranges_waiting'
        values: 0 5 0x7 3x50
    alert_rule_test:
      - {eval_time: 2m, alertname: HypercellRangesNotServed}
      - eval_time: 13m
        alertname: HypercellRangesNotServed
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: 3 ranges have no server. Their reads and writes wait.
  - interval: 1m
    input_series:
      - series: 'hypercell_process_up{role="rangeserver", name="rs2"}'
        values: 1x9 0x50
    alert_rule_test:
      - {eval_time: 11m, alertname: HypercellProcessDown}
      - eval_time: 13m
        alertname: HypercellProcessDown
        exp_alerts:
          - exp_labels: {severity: warning, role: rangeserver, name: rs2}
            exp_annotations:
              summary: rs2 is down, or does not answer.
  - interval: 1m
    input_series:
      - series: 'hypercell_server_troubles{server="rs1"}'
        values: 0x9 1x50
    alert_rule_test:
      - {eval_time: 13m, alertname: HypercellServerInTrouble}
      - eval_time: 16m
        alertname: HypercellServerInTrouble
        exp_alerts:
          - exp_labels: {severity: critical, server: rs1}
            exp_annotations:
              summary: rs1 has a failing flush or compaction, or a damaged file. /healthz gives the cause.
  - interval: 1m
    input_series:
      - series: 'hypercell_server_uptime_seconds{server="rs1"}'
        values: 900 5 65 5 65 5 65
    alert_rule_test:
      - {eval_time: 4m, alertname: HypercellServerRestarting}
      - eval_time: 6m
        alertname: HypercellServerRestarting
        exp_alerts:
          - exp_labels: {severity: warning, server: rs1}
            exp_annotations:
              summary: rs1 has restarted 3 times in 15 minutes.
  - interval: 1m
    input_series:
      - series: 'hypercell_read_only'
        values: 1x60
    alert_rule_test:
      - {eval_time: 29m, alertname: HypercellReadOnly}
      - eval_time: 31m
        alertname: HypercellReadOnly
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Writes have been refused for 30 minutes. SET READONLY = false allows them again.
  - interval: 1m
    input_series:
      - series: 'hypercell_server_resident_bytes{server="rs1"}'
        values: 1200000000x19 2000000000x40
      - series: 'hypercell_server_budget_bytes{server="rs1"}'
        values: 1000000000x60
    alert_rule_test:
      - {eval_time: 19m, alertname: HypercellMemoryOverBudget}
      - eval_time: 31m
        alertname: HypercellMemoryOverBudget
        exp_alerts:
          - exp_labels: {severity: warning, server: rs1}
            exp_annotations:
              summary: rs1 takes far more memory than memory.budget.
  - interval: 1m
    input_series:
      - series: 'hypercell_server_backlog_files{server="rs1"}'
        values: 150x60
    alert_rule_test:
      - {eval_time: 29m, alertname: HypercellCompactionBehind}
      - eval_time: 31m
        alertname: HypercellCompactionBehind
        exp_alerts:
          - exp_labels: {severity: warning, server: rs1}
            exp_annotations:
              summary: rs1 has 150 files to merge, which slows its reads.
  - interval: 1m
    input_series:
      - series: 'hypercell_request_duration_seconds_bucket{server="rs1", kind="write", le="1.0"}'
        values: 0+100x19 1995+95x40
      - series: 'hypercell_request_duration_seconds_bucket{server="rs1", kind="write", le="2.5"}'
        values: 0+100x60
      - series: 'hypercell_request_duration_seconds_bucket{server="rs1", kind="write", le="+Inf"}'
        values: 0+100x60
    alert_rule_test:
      - {eval_time: 19m, alertname: HypercellSlowRequests}
      - eval_time: 40m
        alertname: HypercellSlowRequests
        exp_alerts:
          - exp_labels: {severity: warning, server: rs1, kind: write}
            exp_annotations:
              summary: Over 1% of the writes on rs1 take more than a second.
  - interval: 1m
    input_series:
      - series: 'hypercell_storage_up'
        values: 1x9 0x50
    alert_rule_test:
      - {eval_time: 10m, alertname: HypercellStorageFailing}
      - eval_time: 11m
        alertname: HypercellStorageFailing
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The storage is full, fails or does not answer, so writes fail. /healthz says for whom, and why.
  - interval: 1m
    input_series:
      - series: 'hypercell_clocks_agree'
        values: 1x9 0x50
    alert_rule_test:
      - {eval_time: 11m, alertname: HypercellClockWrong}
      - eval_time: 13m
        alertname: HypercellClockWrong
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A machine's clock disagrees with the cluster's time. `hypercell clock` shows which.
  - interval: 1m
    input_series:
      - series: 'hypercell_redundancy_faults'
        values: 0x9 2x50
    alert_rule_test:
      - {eval_time: 10m, alertname: HypercellRedundancyLost}
      - eval_time: 13m
        alertname: HypercellRedundancyLost
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: ZooKeeper lacks a node, or the storage a copy, so take no machine down. /healthz gives the cause.
