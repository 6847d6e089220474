import psutil


def is_gone(process):
    """A zombie counts: in a container nothing may ever collect it."""
    try:
        process = psutil.Process(process) if isinstance(process, int) else process
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def pids_in(path):
    """The process ids that a script has written to this file so far."""
    return [int(word) for word in path.read_text().split()] if path.exists() else []


def command_line(process):
    """Empty once it has ended, which it can at any moment."""
    try:
        return process.cmdline()
    except psutil.NoSuchProcess:
        return []
