# Alerts of the forms that people have for the Altinity exporter. Each form stands for several of theirs.
groups:
  - name: clickhouse
    rules:
      - alert: NoExporter
        expr: 0 == up{app="clickhouse-operator"}
      - alert: NoServer
        expr: chi_clickhouse_metric_fetch_errors{fetch_type="system.metrics"} == 1
        annotations: {where: "{{ $labels.exported_namespace }} {{ $labels.chi }} {{ $labels.hostname }}"}
      - alert: PartlyRead
        expr: |
          chi_clickhouse_metric_fetch_errors{fetch_type!="system.metrics"} == 1
          unless ignoring (fetch_type) chi_clickhouse_metric_fetch_errors{fetch_type="system.metrics"} == 1
      - alert: InsertsRefused
        expr: increase(chi_clickhouse_event_RejectedInserts[5m]) > 0
      - alert: OtherSettings
        expr: changes(chi_clickhouse_metric_ChangedSettingsHash[5m]) > 0
      - alert: Crowded
        expr: chi_clickhouse_metric_TCPConnection + chi_clickhouse_metric_HTTPConnection > 500
      - alert: DiskNearlyFull
        expr: chi_clickhouse_metric_DiskFreeBytes / chi_clickhouse_metric_DiskTotalBytes < 0.0001
      - alert: PartsSetAside
        expr: chi_clickhouse_metric_DetachedParts >= 1
        annotations: {where: "{{ $labels.table }} {{ $labels.disk }} {{ $labels.reason }}"}
      - alert: ManyRows
        expr: sum by (hostname, table) (chi_clickhouse_table_parts_rows{active="1", database!="system"}) > 900
        annotations: {where: "{{ $labels.table }}"}
