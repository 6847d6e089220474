"""The ClickHouse driver: what is asked of the servers, and of ZooKeeper."""
