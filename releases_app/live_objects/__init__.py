"""Objects as the cluster has them now, for every subject: their health, pods, events, logs and secrets."""
