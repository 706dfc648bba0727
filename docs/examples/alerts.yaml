# Prometheus alert rules for pgparity. Diffs that API callers start are left out.
groups:
  - name: pgparity
    rules:
      - alert: ReplicasDiffer
        expr: pgparity_check_verdict{verdict="different", source!="api"} == 1
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.check }} found that the nodes differ"

      # One broken table makes a whole check unknown, and must not hide drift in another.
      - alert: TableDiffers
        expr: >-
          pgparity_table_verdict{verdict="different", source!="api"} == 1
          and ignoring (table, verdict) pgparity_check_verdict{verdict="unknown"} == 1
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.check }} found that {{ $labels.table }} differs"

      - alert: CheckHasNoAnswer
        expr: pgparity_check_verdict{verdict="unknown", source!="api"} == 1
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.check }} could not compare the nodes; `pgparity tasks` has the cause"

      - alert: CheckHasNotRun
        expr: time() - pgparity_check_last_run_timestamp_seconds{source!="api"} > 26 * 3600
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.check }} has not finished a run for more than a day"

      - alert: ChecksAreMissing
        expr: absent(pgparity_check_verdict)
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: pgparity is down, or has finished no check

      - alert: SlotRetainsWal
        expr: pgparity_slot_retained_wal_bytes > 10e9
        for: 10m
        labels: {severity: page}
        annotations:
          summary: "The trees' slot keeps {{ $value | humanize }}B of WAL on {{ $labels.node }}"

      - alert: TreesAreBehind
        expr: pgparity_listener_lag_bytes > 1e9
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: "The trees on {{ $labels.node }} are {{ $value | humanize }}B of WAL behind"
