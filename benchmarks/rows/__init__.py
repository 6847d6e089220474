"""Each module here is a benchmark of its name, with `measure(bench: Bench) -> Iterator[Result]`."""
