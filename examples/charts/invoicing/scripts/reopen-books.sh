#!/bin/sh
# Runs in the new pod as soon as that is running, which may be before it is ready.
set -eu
echo "Upgraded from $1 to $2. This is $(hostname), which runs $APP_VERSION."
until state=$(wget -qO- http://127.0.0.1:8080/state); do sleep 1; done
echo "The books are $state."
