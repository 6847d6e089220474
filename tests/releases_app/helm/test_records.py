import base64
import gzip

import pytest

from releases_app.helm import records

PLAIN = b'{"info": {"description": "Install complete"}}'
PACKED = gzip.compress(PLAIN)


def decoded(payload):
    metadata = {"name": "sh.helm.release.v1.shop.v1", "creationTimestamp": "2026-01-01T00:00:00Z"}
    metadata |= {"namespace": "shop", "uid": "1", "resourceVersion": "1"}
    return records.decode({"metadata": metadata, "data": {"release": base64.b64encode(base64.b64encode(payload))}})


@pytest.mark.parametrize("payload", [PLAIN, PACKED], ids=["plain", "packed"])
def test_a_record_is_read_packed_or_not(payload):
    assert decoded(payload).info("description") == "Install complete"


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (PACKED[:-4], "not one whole gzip stream"),
        (PACKED + b"more", "not one whole gzip stream"),
        (PACKED[:-8] + bytes(4) + PACKED[-4:], "incorrect data check"),
        (gzip.compress(PLAIN + b" " * (2 << 20)), "unpacks to over 1 MiB"),
    ],
    ids=["cut short", "trailing bytes", "wrong checksum", "too large"],
)
def test_a_damaged_payload_is_refused(monkeypatch, payload, cause):
    monkeypatch.setattr(records, "MAX_RECORD_BYTES", 1 << 20)
    with pytest.raises(records.Damaged, match=cause):
        decoded(payload)
