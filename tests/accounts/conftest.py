from tests.web.conftest import logged_in, with_token  # noqa: F401
