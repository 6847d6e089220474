def watch_workloads() -> None:
    return
