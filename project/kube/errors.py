from project.common.errors import Problem, Unavailable


class Unreachable(Unavailable):
    """No usable answer came: no credentials, no connection, or a broken one."""

    code = "cluster-unreachable"
    title = "The cluster cannot be reached"


class LoginFailed(Unreachable):
    """A credential plugin gave no credentials, so nothing was sent."""

    title = "The login to the cluster failed"


class ApiError(Problem):
    """The API server answered with a failure."""

    status = 502
    code = "cluster-refused"
    title = "The cluster refused a request"

    def __init__(self, http_status: int, message: str) -> None:
        super().__init__(message)
        self.http_status = http_status
        self.transient = http_status in (401, 409, 429) or http_status >= 500


class ignoring:
    """As `contextlib.suppress`, for the API server's answers with these statuses."""

    def __init__(self, *statuses: int) -> None:
        self._statuses = statuses

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> bool:
        return isinstance(error, ApiError) and error.http_status in self._statuses
