"""Judges a server's certificate as Go does, and so as kubectl and Helm do, on every version of Python."""

import re
import ssl

# Bundles have comments between the certificates, and `ssl` takes only ASCII.
CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----", re.ASCII)


def context() -> ssl.SSLContext:
    """One that trusts nobody yet."""
    # Not `create_default_context`: since Python 3.13 it demands extensions that older authorities lack.
    made = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    made.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # the authority need not be a root
    made.minimum_version, made.hostname_checks_common_name = ssl.TLSVersion.TLSv1_2, False
    return made
