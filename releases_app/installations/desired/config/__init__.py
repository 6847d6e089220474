"""The configuration files of the ClickHouse servers."""
