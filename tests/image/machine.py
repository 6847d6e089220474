"""How this machine reaches Debian, PyPI and conda-forge, so that a build gets there the same way."""

import ast
import os
import re
import ssl
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import yaml

AUTHORITIES = "/etc/ssl/certs/ca-certificates.crt"


@dataclass(frozen=True)
class Source:
    label: str
    url: str
    suite: str


def debian_sources() -> list[Source]:
    """The release itself comes first, before its updates."""
    fields = "$(LABEL)|$(REPO_URI)|$(CODENAME)"
    wanted = ("Identifier: Packages", "Origin: Debian", "Component: main")
    lines = _output("apt-get", "indextargets", "--format", fields, *wanted).splitlines()
    if not lines:
        sys.exit("apt knows no mirror of Debian. This needs a Debian machine on which `apt-get update` has run.")
    return sorted({Source(*line.split("|")) for line in lines}, key=lambda source: (source.suite, source.url))


def authorities(bundle: str | Path | None = None) -> set[str]:
    text = Path(bundle or ssl.get_default_verify_paths().cafile or AUTHORITIES).read_text()
    return set(re.findall(r"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", text, re.DOTALL))


def environment() -> dict[str, str]:
    """debootstrap and buildah take proxies from here. The Dockerfile takes conda's mirror."""
    proxies = re.findall(r'^Acquire::(https?)::Proxy "(.+://.+)";$', _output("apt-config", "dump"), re.M | re.I)
    condarc = Path(os.environ.get("CONDARC") or Path.home() / ".condarc")
    conda = (yaml.safe_load(condarc.read_text()) if condarc.exists() else None) or {}
    of_apt = {f"{scheme.lower()}_proxy": url for scheme, url in proxies}
    return {**of_apt, "CONDA_CHANNEL_ALIAS": conda.get("channel_alias", ""), **os.environ}


def package_settings() -> dict[str, str]:
    """Files by their place in a container. They may hold logins, so they are mounted and never copied."""
    logins = [Path("/etc/apt/auth.conf"), *sorted(Path("/etc/apt/auth.conf.d").glob("*.conf"))]
    return {
        "/etc/apt/sources.list": "".join(f"deb {each.url} {each.suite} main\n" for each in debian_sources()),
        "/etc/apt/apt.conf": "".join(
            re.findall(r"^Acquire::(?:https?::Proxy|Check-|Retries).*\n", _output("apt-config", "dump"), re.M | re.I)
        ),
        "/etc/apt/auth.conf": "\n".join(path.read_text() for path in logins if path.exists()),
        "/etc/pip.conf": _pip_settings(),
    }


def _pip_settings() -> str:
    listed = dict(line.split("=", 1) for line in _output(sys.executable, "-m", "pip", "config", "list").splitlines())
    settings = {}
    for section in ("global", "install", ":env:"):
        for name in ("index-url", "extra-index-url", "trusted-host", "proxy", "timeout", "default-timeout"):
            words = ast.literal_eval(listed.get(f"{section}.{name}", "''")).split()
            if remote := [word for word in words if not word.startswith(("file:", "/"))]:
                settings[name] = " ".join(remote)
    return "[global]\n" + "".join(f"{name} = {value}\n" for name, value in settings.items())


def _output(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
