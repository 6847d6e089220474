"""Reads REDIS_URL. The settings import this, so it must not import Django."""

import re

from project.common import environment as env
from project.common.errors import Invalid


def redis_url() -> str:
    if not (url := env.text("REDIS_URL")):
        return ""
    from redis import ConnectionPool  # slow to import, and most installations have no use for it

    url = re.sub(r"^valkey(?=s?://)", "redis", url)
    try:
        ConnectionPool.from_url(url).make_connection()  # does not connect
    except (ValueError, TypeError):
        raise Invalid(
            "REDIS_URL must be a URL such as redis://:password@host:6379/0, or rediss:// for TLS. "
            "Percent-encode special characters in it."
        ) from None
    return url
