#!/bin/sh
# Publishes a metric twice a minute, in a queue of its own so that it never waits for Helm.
set -eu
if [ "${1-}" = --config ]; then
  cat <<'END'
configVersion: v1
schedule:
  - name: report
    crontab: "*/30 * * * * *"
    queue: reports
    allowFailure: true
END
  exit
fi

echo "{\"name\": \"backups_checked_at_seconds\", \"set\": $(date +%s)}" >"$METRICS_PATH"
