"""Pre- and post-upgrade scripts, which run in a workload's pod."""
