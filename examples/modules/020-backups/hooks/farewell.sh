#!/bin/sh
if [ "${1-}" = --config ]; then
  echo '{"configVersion": "v1", "afterDeleteHelm": 10}'
  exit
fi

echo "Backups have stopped. The bucket and what it holds are kept."
