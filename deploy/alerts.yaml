# Example rules for Prometheus: list this file under `rule_files`, or make it the `spec` of a PrometheusRule.
# Every web process reports the same figures, so each rule takes the maximum over a job's targets.
groups:
  - name: quarterdeck
    rules:
      - alert: QuarterdeckDown
        expr: absent(quarterdeck_controller_up)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Quarterdeck reports no metrics.
          description: No web process answers, its database is away, or the scrape's token has expired.
      - alert: QuarterdeckNoController
        expr: max by (job) (quarterdeck_controller_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No controller holds the lease.
          description: Nothing watches the clusters, and waiting operations are not woken. Read the controller's log.
      - alert: QuarterdeckNoFreeWorker
        expr: max by (job, pool) (quarterdeck_operations_unclaimed) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Operations keep waiting for a worker of the {{ $labels.pool }} pool.
          description: The worker role is down, or the pool is too small.
      - alert: QuarterdeckClusterUnreachable
        expr: max by (job, cluster) (quarterdeck_cluster_up) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The cluster {{ $labels.cluster }} is not being watched.
          description: What the dashboard shows of it is stale. The Clusters page gives the cause.
      - alert: QuarterdeckOperationFailed
        expr: max by (job, kind) (quarterdeck_operations_failed_recently) > 0
        labels: {severity: warning}
        annotations:
          summary: An operation of the kind {{ $labels.kind }} failed in the last 15 minutes.
          description: The Operations page gives the step and its log.
      - alert: QuarterdeckModuleFailing
        expr: max by (job, module) (quarterdeck_module_status{status=~"failing|rolled back|held"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The module {{ $labels.module }} does not converge.
          description: Its last good state stays in force. Its page gives the error.
      - alert: QuarterdeckModuleNotReady
        expr: max by (job, module) (quarterdeck_module_status{status="not ready"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The module {{ $labels.module }} is installed, but not ready.
          description: Its page gives what its readiness hook said.
      - alert: QuarterdeckReleaseStuck
        expr: max by (job, cluster) (quarterdeck_releases_stuck) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Releases in {{ $labels.cluster }} were left locked.
          description: Helm refuses to change them until they are recovered.
      - alert: QuarterdeckReleaseUnhealthy
        expr: max by (job, cluster) (quarterdeck_release_health{health="unhealthy"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Releases in {{ $labels.cluster }} have unhealthy workloads.
          description: The overview names them, with the reason.
      - alert: QuarterdeckInstallationUnhealthy
        expr: max by (job, namespace, chi) (quarterdeck_installation_health{health=~"degraded|unhealthy"}) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The installation {{ $labels.namespace }}/{{ $labels.chi }} has unhealthy hosts.
          description: Its page shows which, by shard and replica.
