"""The TLS of a connection to an API server."""

import os
import ssl

from project.common import go_tls

# Level 2, the default, refuses the 1024-bit keys of old authorities. The suites are those that Go offers.
_CIPHERS = "@SECLEVEL=1:ECDHE+AESGCM:ECDHE+CHACHA20:ECDHE+AES"


def context(authority: bytes, *, is_insecure: bool = False, client: bytes = b"", first: str = "") -> ssl.SSLContext:
    """Without an `authority`, the system's are trusted. `client` is a certificate and its key. Raises `ValueError`.

    `first` is one of the trusted, which is to win over others of its name.
    """
    result = go_tls.context()
    result.set_ciphers(_CIPHERS)
    if is_insecure and authority:
        raise ValueError("it has both a certificate authority and `insecure-skip-tls-verify`")
    if first:
        _trust(result, first.encode())
    if is_insecure:
        result.check_hostname, result.verify_mode = False, ssl.CERT_NONE
    elif authority:
        _trust(result, authority)
    else:
        result.load_default_certs()
    if client:
        _present(result, client)
    return result


def _trust(result: ssl.SSLContext, authority: bytes) -> None:
    text = "\n".join(authority.decode(errors="replace").splitlines())
    try:
        result.load_verify_locations(cadata="\n".join(go_tls.CERTIFICATE.findall(text)))
    except (ssl.SSLError, ValueError):
        raise ValueError("the certificate authority is not a PEM certificate") from None


def _present(result: ssl.SSLContext, client: bytes) -> None:
    with os.fdopen(os.memfd_create("client-key"), "wb", 0) as file:  # `ssl` takes only paths
        file.write(client)
        try:
            result.load_cert_chain(f"/proc/self/fd/{file.fileno()}", password=b"")  # or it would ask the terminal
        except ssl.SSLError as error:
            reason = f" ({error.reason})" if error.reason else ""
            raise ValueError(f"the client certificate and key are not an unencrypted PEM pair{reason}") from None
