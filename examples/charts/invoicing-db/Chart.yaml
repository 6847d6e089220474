apiVersion: v2
name: invoicing-db
version: 2.3.0
description: Stands in for the database that invoicing depends on
