"""A host that does not come up in time."""

import pytest

from tests.releases_app.installations.site import always_served, manifest, restarts


@pytest.fixture(scope="module", autouse=True)
def _impatient(server):
    def restart(environment):
        server.stop()
        server.environment = environment
        server.start()

    usual = server.environment
    restart({**usual, "QUARTERDECK_HOST_TIMEOUT": "3s"})
    yield
    restart(usual)


def test_a_rollout_stops_at_the_first_failure_and_a_retry_begins_with_that_host(site):
    site.roll_out(manifest(3, 2))
    with site.watching_pods() as states:
        failed = site.api.finished(site.submit(manifest(3, 2, holds=True)))
        assert failed["state"] == "failed" and "0-0" in failed["error"]
        status = site.reaches("Aborted")
        assert (status["hostsFailed"], status["errors"]) == (1, [status["error"]])
        site.shows(state="aborted", health="degraded")
        site.steer(failed, "retry")
        assert site.api.finished(failed)["state"] == "failed"
    assert (restarts(states), always_served(states, 3)) == (["0-0"], True)
    assert len(site.operations()) == 2


def test_a_retry_completes_once_the_cause_of_a_timeout_is_removed(site):
    """A simulated pod mounts nothing, so a hold stands for the ConfigMap that it lacks."""
    site.roll_out(manifest(1, 1))
    failed = site.api.finished(site.submit(manifest(1, 1, holds=True)))
    assert "Gave up after 3 s" in failed["error"]
    site.release("0-0")

    site.api.succeeded(site.steer(failed, "retry"))

    assert "hostsFailed" not in site.reaches("Completed")
    site.shows(state="completed", reason="")
