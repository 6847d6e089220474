"""Versions in a Git repository. Nothing is checked out, so no filter, attribute or hook has a say in the bytes."""

import io
import os
import re
import shlex
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from modules_app.folders import packed
from modules_app.sources import remote
from modules_app.sources.remote import BRANCH, REVISION, TAG, Fetched, Version
from modules_app.sources.setting import Source
from project.common import http_refusals, scratch, tarballs
from project.common.errors import Invalid, Problem, TooLarge
from project.processes import children

LISTING_SECONDS = 15
FETCHING_SECONDS = 90
MAX_DOWNLOAD_BYTES = 200 << 20

_COMMIT = re.compile(r"[0-9a-f]{7,64}")
_GENERAL_ADVICE = re.compile(r"(?<!:)\n\n")  # it follows an empty line. After a colon, the remedy does
_PREFIXES = {TAG: "refs/tags/", BRANCH: "refs/heads/"}
_KINDS = {b"100755": packed.PROGRAM, b"120000": packed.LINK}
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
# `printf` is built into the shell, so the password is on no command line.
_HELPER = """!f() { printf 'username=%s\\npassword=%s\\n' "$SOURCE_USERNAME" "$SOURCE_PASSWORD"; }; f"""


class GitFailed(Problem):
    status = 502
    code = "source-unreachable"
    title = "The source cannot be read"


class _Stopped(GitFailed):
    """Asking in another way would fare no better."""


def versions(source: Source) -> list[Version]:
    with scratch.folder() as folder:
        listing = _Git(source, folder).run("ls-remote", "--heads", "--tags", "--", source.url, seconds=LISTING_SECONDS)
    # An annotated tag is listed again with `^{}`, as the commit that it stands for.
    lines = (line.partition("\t") for line in listing.decode(errors="replace").splitlines())
    commits = {ref.removesuffix("^{}"): commit for commit, _, ref in lines}
    return [
        Version(ref.removeprefix(prefix), kind, commit)
        for kind, prefix in _PREFIXES.items()
        for ref, commit in commits.items()
        if ref.startswith(prefix) and _COMMIT.fullmatch(commit)
    ]


def resolve(source: Source, name: str) -> Version:
    """As in Git, a whole commit id goes first, then a tag, then a branch. A commit's id is not looked up yet."""
    listed = versions(source)
    found = next((each for each in listed if name in (each.name, _PREFIXES[each.kind] + each.name)), None)
    if found and not (_COMMIT.fullmatch(name.lower()) and len(name) in (40, 64)):
        return found
    if not _COMMIT.fullmatch(name.lower()):
        raise remote.unknown(source, name, listed)
    return Version(name, REVISION, name.lower())


def fetch(source: Source, version: Version) -> Fetched:
    with scratch.folder() as folder:
        git = _Git(source, folder)
        git.run("init", "--bare", "--template=", *["--object-format=sha256"] * (len(version.revision) == 64))
        commit = git.download(version)
        rows = [row.partition(b"\t") for row in git.run("ls-tree", "-r", "-l", "-z", commit).split(b"\0") if row]
        found = {os.fsdecode(path): facts.split() for facts, _, path in rows}
        tree = remote.folder_of_tree(source, found)
        prefix = f"{tree}/" if tree else ""
        entries = git.read({path.removeprefix(prefix): it for path, it in found.items() if path.startswith(prefix)})
    return Fetched(Version(version.name, version.kind, commit), entries, remote.has_global_hooks(found, tree))


class _Git(children.Unconditional):
    def __init__(self, source: Source, folder: Path) -> None:
        self._source, self._folder = source, folder

    def check(self) -> None:
        with suppress(OSError):  # a pack is renamed once it is whole
            if sum(each.stat().st_size for each in self._folder.glob("objects/pack/*")) > MAX_DOWNLOAD_BYTES:
                raise TooLarge(f"The download from {self._source.url} is over {MAX_DOWNLOAD_BYTES >> 20} MiB.")

    def download(self, version: Version) -> str:
        """Returns the whole id of its commit."""
        source = self._source
        ref = _PREFIXES[version.kind] + version.name if version.kind in _PREFIXES else version.revision
        try:
            self.run("fetch", "--quiet", "--no-tags", "--depth=1", "--", source.url, ref)
        except _Stopped:
            raise
        except GitFailed:  # a short id, or a server that gives neither single commits nor part of a history
            self.run("fetch", "--quiet", "--", source.url, *(f"+{each}*:{each}*" for each in _PREFIXES.values()))
        try:
            return self.run("rev-parse", "--verify", f"{version.revision}^{{commit}}").decode().strip()
        except GitFailed:
            raise remote.UnknownVersion(f"The source {source.name} has no commit {version.revision}.") from None

    def read(self, listed: dict[str, list[bytes]]) -> packed.Entries:
        """Each has its mode, type, id and size."""
        budget = tarballs.Budget(f"This version of {self._source.name}")
        for path, (_, kind, _, size) in listed.items():
            if kind != b"blob":
                raise Invalid(f"{path} is a Git submodule, and those are not fetched. Commit its files instead.")
            budget.spend(int(size), members=1)
        asked = b"".join(facts[2] + b"\n" for facts in listed.values())
        answer, entries = io.BytesIO(self.run("cat-file", "--batch", stdin=asked)), {}
        for path, (mode, _, _, size) in listed.items():
            answer.readline()
            entries[path] = packed.Entry(_KINDS.get(mode, packed.FILE), answer.read(int(size) + 1)[:-1])
            if entries[path].content.startswith(_LFS_POINTER):
                raise Invalid(f"{path} is kept in Git LFS, which is not fetched. Publish the tree to an OCI registry.")
        return entries

    def run(self, *arguments: str, seconds: float = FETCHING_SECONDS, stdin: bytes = b"") -> bytes:
        source = self._source
        try:
            ended = children.run(
                ["git", f"--git-dir={self._folder}", *arguments],
                name="git",
                permit=self,
                timeout=seconds,
                env=self._environment(),
                stdin=stdin,
                cwd=self._folder,
                max_output=tarballs.MAX_UNPACKED_BYTES + (4 << 20),
            )
        except (children.Unstartable, children.OverLimit) as problem:
            raise _Stopped(f"The source {source.name} cannot be read at {source.url}: {problem}") from None
        if ended.exit_code:
            first = _GENERAL_ADVICE.split(ended.stderr.decode(errors="replace"))[0]
            said = " ".join(first.replace("fatal: ", "").split())
            cause = http_refusals.without(said, [source.login[1] or source.login[0]] if source.login else [])
            raise GitFailed(f"The source {source.name} cannot be read at {source.url}: {cause[:500] or ended.ending}")
        return ended.stdout

    def _environment(self) -> dict[str, str]:
        """The server's own Git configuration holds too."""
        source, inherited = self._source, children.inherited_environment()
        own = {"GIT_TERMINAL_PROMPT": "0", "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh", "LC_ALL": "C"}
        config = [("fetch.unpackLimit", "1"), ("maintenance.auto", "false"), ("core.hooksPath", os.devnull)]
        if source.login:  # for its own host only. An empty helper puts aside others, which might store the password
            origin = "://".join(urlsplit(source.url)[:2])
            config += [("credential.helper", ""), (f"credential.{origin}.helper", _HELPER)]
            own |= {"SOURCE_USERNAME": source.login[0], "SOURCE_PASSWORD": source.login[1]}
        if source.ca_file:
            own["GIT_SSL_CAINFO"] = source.ca_file
        ssh = ["-o", "IdentitiesOnly=yes", "-i", source.ssh_key_file] * bool(source.ssh_key_file)
        ssh += ["-o", f'UserKnownHostsFile="{source.known_hosts_file}"'] * bool(source.known_hosts_file)
        if ssh:
            own["GIT_SSH_COMMAND"] = shlex.join(["ssh", "-o", "BatchMode=yes", *ssh])
        given = inherited.get("GIT_CONFIG_COUNT", "")
        for number, (key, value) in enumerate(config, int(given) if given.isdecimal() else 0):
            own |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
            own["GIT_CONFIG_COUNT"] = str(number + 1)
        return inherited | own
