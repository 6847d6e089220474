#!/bin/sh
# Runs in the old pod, before anything is applied.
set -eu
echo "Upgrading from $1 to $2. This is $(hostname), which runs $APP_VERSION."
echo closed >/books/state
echo "The books are closed."
