"""The bundle that the chart's first container writes."""

import ssl

import pytest
from cryptography.hazmat.primitives.serialization import Encoding

from project.runtime import authorities
from tests.deploy.company import authority

PEM, DER = zip(
    *(
        (each.public_bytes(Encoding.PEM), each.public_bytes(Encoding.DER))
        for each, _ in (authority(), authority(), authority())
    ),
    strict=True,
)


@pytest.fixture
def trusted_with(tmp_path, monkeypatch):
    (system := tmp_path / "system").write_bytes(PEM[0].strip())
    monkeypatch.setattr(authorities, "SYSTEM_BUNDLE", system)
    (volume := tmp_path / "volume").mkdir()
    (volume / "..data").mkdir()

    def trusted_with(*contents):
        for number, content in enumerate(contents):
            (volume / f"{number}.crt").write_bytes(content)
        authorities.write_bundle(volume, tmp_path / "bundle")
        return (tmp_path / "bundle").read_bytes()

    return trusted_with


@pytest.mark.parametrize(
    "contents",
    [
        [PEM[1] + PEM[2]],
        [PEM[1].strip(), DER[2]],
        [b"\xef\xbb\xbf" + PEM[1].replace(b"\n", b"\r\n"), b"subject=CN=Company\n" + PEM[2]],
    ],
    ids=["one file", "DER", "from Windows"],
)
def test_the_companys_authorities_join_the_images_own(trusted_with, contents):
    bundle = trusted_with(*contents)
    assert bundle.split() == b"".join(PEM).split()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=bundle.decode())
    assert context.cert_store_stats()["x509"] == 3


@pytest.mark.parametrize(
    ("contents", "complaint"),
    [([], "holds no file"), ([PEM[1], b"<html>Log in</html>"], "1.crt in"), ([PEM[1][:90] + PEM[1][160:]], "0.crt in")],
    ids=["empty", "no certificate", "damaged"],
)
def test_a_file_that_is_no_certificate_is_named(trusted_with, contents, complaint):
    with pytest.raises(SystemExit, match=complaint):
        trusted_with(*contents)
