"""The ClickHouse servers' own metrics. The controller reads and stores them, and the web role serves them."""
