def keep_fresh() -> None:
    return
