"""The test settings, on the PostgreSQL server that TEST_POSTGRES_URL names."""

import os

import dj_database_url

from tests.settings import *  # noqa: F403

DATABASES = {"default": dj_database_url.parse(os.environ["TEST_POSTGRES_URL"], engine="project.storage.postgresql")}
