"""Trusted authorities of one name, such as an old and a renewed one.

Without key identifiers, nothing says which of them has signed a certificate. Go tries each. OpenSSL tries only the one
that was loaded first, so it takes another connection for each of the others.
"""

import ssl
from collections import Counter
from collections.abc import Callable, Iterator
from typing import TypeVar

_SIGNATURE_FAILURE = 7  # X509_V_ERR_CERT_SIGNATURE_FAILURE

Result = TypeVar("Result")


def trying_each(connect: Callable[[str], Result], trusted: Callable[[], ssl.SSLContext | None]) -> Result:
    """`connect` is given the PEM certificate to load first, or none. A handshake that fails has sent no request."""
    for first in _turns(trusted):
        try:
            return connect(first)
        except Exception as error:  # each library wraps it in its own
            if not ((refusal := refusal_in(error)) and refusal.verify_code == _SIGNATURE_FAILURE):
                raise
            failure = error
    raise failure


def refusal_in(error: BaseException | None) -> ssl.SSLCertVerificationError | None:
    while error is not None and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error


def _turns(trusted: Callable[[], ssl.SSLContext | None]) -> Iterator[str]:
    yield ""
    if context := trusted():
        names = Counter(subjects := [each["subject"] for each in context.get_ca_certs()])
        for subject, certificate in zip(subjects, context.get_ca_certs(binary_form=True), strict=True):
            if names[subject] > 1:
                yield ssl.DER_cert_to_PEM_cert(certificate)
