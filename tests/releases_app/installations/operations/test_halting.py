"""What was cancelled stays halted, whichever operation carried it."""

import pytest

from tests.releases_app.installations.site import manifest
from tests.support.waiting import eventually


def paused_restart(site):
    """Its first host has a new pod, and its second has not been touched."""
    site.kubectl_apply(manifest(holds=True))
    site.is_holding("0-0", "0-1")
    site.release("0-0", "0-1")
    site.reaches("Completed")
    site.settles()
    restart = site.api.post(f"{site.path}/restart")
    site.is_holding("0-0")
    # Paused in a wait, it lends out its lane, so that the next request takes its place.
    eventually(lambda: site.api.get(f"/operations/{restart['id']}")["state"] == "waiting")
    site.steer(restart, "pause")
    site.shows(state="paused")
    return restart


@pytest.mark.parametrize("change", ["reconcile", "delete"])
def test_cancelling_the_request_that_took_over_a_paused_restart_halts_the_restart(site, change):
    restart, second = paused_restart(site), site.pod("0-1")["metadata"]["uid"]
    later = site.api.post(f"{site.path}/{change}")
    assert site.api.finished(restart)["superseded_by_id"] == later["id"]

    site.api.finished(site.steer(later, "cancel"))

    site.release("0-0")
    eventually(lambda: site.is_in_traffic("0-0"))
    assert "Cancelled by" in site.shows(20, state="aborted", health="healthy")["reason"]
    assert "Cancelled by" in site.get("ConfigMap", "chi-storage-db")["data"]["quarterdeck.halted"]
    assert (site.operations()[0]["id"], site.pod("0-1")["metadata"]["uid"]) == (later["id"], second)
    site.api.succeeded(site.api.post(f"{site.path}/reconcile"))
    assert site.pod("0-1")["metadata"]["uid"] == second


def test_a_request_that_is_cancelled_just_after_it_saved_its_manifest_is_not_rolled_out(site, faulty):
    site.roll_out(manifest(1, 1))
    pods, paused = site.uids("Pod"), []

    def pause_as_it_saves(method, path):
        is_saving = method != "GET" and path.endswith("/clickhouseinstallations/db")
        if is_saving and not paused and (newest := site.operations()[0])["state"] == "running":
            paused.append(site.steer(newest, "pause"))

    faulty.fails = pause_as_it_saves
    operation = site.submit(manifest(1, 1, image="server:2"))
    site.shows(state="paused")

    site.api.finished(site.steer(operation, "cancel"))

    site.shows(20, state="aborted", operation_id=operation["id"])
    assert site.uids("Pod") == pods
