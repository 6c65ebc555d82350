# Alert rules for the monitor's /metrics, scraped as the job "hypercell". List this file under `rule_files`.
groups:
  - name: hypercell
    rules:
      - alert: HypercellMonitorDown
        expr: up{job="hypercell"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The monitor at {{ $labels.instance }} does not answer, so no other alert can fire.
      - alert: HypercellCatalogDown
        expr: hypercell_catalog_up == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: The catalog cannot be read. Range servers stop serving when their leases run out.
      - alert: HypercellNoActiveMaster
        expr: hypercell_master_up == 0 and hypercell_catalog_up == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: There is no active master. A range server that dies now is not replaced.
      - alert: HypercellStorageFailing
        expr: hypercell_storage_up == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: The storage is full, fails or does not answer, so writes fail. /healthz says for whom, and why.
      - alert: HypercellClockWrong
        expr: hypercell_clocks_agree == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A machine's clock disagrees with the cluster's time. `hypercell clock` shows which.
      - alert: HypercellRangesNotServed
        expr: hypercell_ranges_waiting > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} ranges have no server. Their reads and writes wait."
      - alert: HypercellProcessDown
        expr: hypercell_process_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} is down, or does not answer."
      - alert: HypercellRedundancyLost
        expr: hypercell_redundancy_faults > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: ZooKeeper lacks a node, or the storage a copy, so take no machine down. /healthz gives the cause.
      - alert: HypercellServerInTrouble
        expr: hypercell_server_troubles > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.server }} has a failing flush or compaction, or a damaged file. /healthz gives the cause."
      - alert: HypercellServerRestarting
        expr: resets(hypercell_server_uptime_seconds[15m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.server }} has restarted {{ $value }} times in 15 minutes."
      - alert: HypercellReadOnly
        expr: hypercell_read_only == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Writes have been refused for 30 minutes. SET READONLY = false allows them again.
      - alert: HypercellMemoryOverBudget
        expr: hypercell_server_resident_bytes > 1.25 * hypercell_server_budget_bytes + 256 * 1024 * 1024
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.server }} takes far more memory than memory.budget."
      - alert: HypercellCompactionBehind
        expr: hypercell_server_backlog_files > 100
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.server }} has {{ $value }} files to merge, which slows its reads."
      - alert: HypercellSlowRequests
        expr: >
          histogram_quantile(0.99, rate(hypercell_request_duration_seconds_bucket{kind=~"read|write"}[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of the {{ $labels.kind }}s on {{ $labels.server }} take more than a second.
