def keep_renewing() -> None:
    return
