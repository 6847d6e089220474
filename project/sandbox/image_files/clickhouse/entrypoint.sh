#!/bin/sh
# As in the official image: options go to the server, and anything else is a command to run instead of it.
case "${1:---}" in
  --*) exec clickhouse-server --config-file="${CLICKHOUSE_CONFIG:-/etc/clickhouse-server/config.xml}" "$@" ;;
  *) exec "$@" ;;
esac
