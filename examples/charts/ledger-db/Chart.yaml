apiVersion: v2
name: ledger-db
version: 2.3.0
description: Stands in for the database that the ledger depends on
