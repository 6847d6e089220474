"""What Helm's last words mean, and whether trying again may help."""

import re

from project.clusters import deployer
from project.common.errors import Problem
from project.kube import plugins
from project.processes import children

UNDELETED = "failed to delete release"  # Helm keeps the cause of this one to itself
_PASSING_TROUBLE = re.compile(
    r"cluster unreachable|connection refused|connection reset|connection lost|i/o timeout|unexpected EOF|etcdserver:"
    r"|TLS handshake timeout|too many requests|apiserver is shutting down|another operation .* is in progress"
    r"|the server is currently unable|Internal error occurred|an error on the server|the server was unable to return"
    r"|before all known HTTP paths|\": EOF\b|broken pipe|server sent GOAWAY|server closed idle connection"
    rf"|^{UNDELETED}",
    re.IGNORECASE,
)
_FAILED_LOGIN = re.compile(
    r"^Error: (.*getting credentials: exec: executable .* failed with exit code \d+)", re.MULTILINE
)
# Whatever words these quote. An unclosed `if` is an "unexpected EOF" too, and a webhook may be the chart's own.
_LASTING_TROUBLE = re.compile(
    r"(parse|execution) error (at|in) \(|YAML parse error|values don't meet the specifications"
    r"|failed calling webhook|conversion webhook for|range is full"
)


class HelmFailed(Problem):
    code = "helm-failed"
    title = "Helm failed"

    def __init__(self, finished: children.Finished) -> None:
        stderr = finished.stderr.decode(errors="replace").strip()
        message = re.split(r"(?m)^Error: ", stderr, maxsplit=1)[-1]
        if login := _FAILED_LOGIN.search(stderr):  # the plugin has written its reason above Helm's line
            message = f"{login[1]}.{plugins.last_words(stderr[: login.start()])}"
        message = re.sub(r"^(UPGRADE|INSTALLATION) FAILED: ", "", message)
        message = re.sub(r"(?s)(Object '\w+' is missing) in '.*", r"\1", message)  # it may quote a whole Secret
        message = message.replace("Use --debug flag to render out invalid YAML", "").strip()
        super().__init__(
            f"Helm failed: {message}" if message and finished.exit_code > 0 else f"Helm {finished.ending}."
        )
        if f':{deployer.NAME}" cannot' in message:
            self.args = (f"{self} A limited person's change has only the rights of its namespace's account.",)
        passing = _PASSING_TROUBLE.search(message) and not _LASTING_TROUBLE.search(message)
        self.transient = finished.exit_code < 0 or bool(passing)
