from tests.operations.conftest import engine  # noqa: F401
from tests.web.conftest import logged_in, with_token  # noqa: F401
