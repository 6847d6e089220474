"""Plans, waves and gates. It knows ClickHouse only through the driver."""
