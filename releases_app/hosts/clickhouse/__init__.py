"""The ClickHouse driver: configuration files and SQL."""
