from tests.support.server import REPOSITORY

CHART = REPOSITORY / "deploy/quarterdeck"
