"""Adds a company's certificate authorities to the image's own, for a pod whose root is read-only.

The chart runs `python -m project.runtime.authorities FOLDER BUNDLE` before Quarterdeck starts.
"""

import sys
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

SYSTEM_BUNDLE = Path("/etc/ssl/certs/ca-certificates.crt")


def write_bundle(folder: Path, bundle: Path) -> None:
    """Each certificate is written anew, since Go skips one behind a BOM and OpenSSL drops a file with a damaged one."""
    # The kubelet keeps a volume's own bookkeeping under names with a dot.
    files = sorted(path for path in folder.iterdir() if path.is_file() and not path.name.startswith("."))
    if not files:
        sys.exit("authorities.volume holds no file.")
    added = [each.public_bytes(Encoding.PEM) for path in files for each in _certificates(path)]
    bundle.write_bytes(b"\n".join([SYSTEM_BUNDLE.read_bytes(), *added]))


def _certificates(path: Path) -> list[x509.Certificate]:
    try:
        content = path.read_bytes()
        if b"-----BEGIN" in content:
            return x509.load_pem_x509_certificates(content)
        return [x509.load_der_x509_certificate(content)]
    except (OSError, ValueError, x509.InvalidVersion) as error:
        sys.exit(f"{path.name} in authorities.volume cannot be read as certificates in PEM or DER: {error}")


if __name__ == "__main__":
    write_bundle(Path(sys.argv[1]), Path(sys.argv[2]))
