#!/bin/sh
set -eu
if [ "${1-}" = --config ]; then
  echo '{"configVersion": "v1", "afterHelm": 10}'
  exit
fi

echo "The table has the next high and low tide."
