apiVersion: v2
name: backups
version: 0.4.1
description: A nightly backup to a bucket
