from tests.web.conftest import logged_in, with_token

__all__ = ["logged_in", "with_token"]
