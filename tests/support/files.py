from textwrap import dedent


def write_files(folder, files):
    """Writes `{relative path: text or bytes}`. What starts with `#!` is made executable."""
    for name, content in files.items():
        data = content if isinstance(content, bytes) else dedent(content).lstrip("\n").encode()
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.draft")  # so that a running server never sees half a file
        draft.write_bytes(data)
        draft.chmod(0o755 if data.startswith(b"#!") else 0o644)
        draft.replace(path)
    return folder
