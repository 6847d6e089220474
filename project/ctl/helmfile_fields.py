"""What becomes of each field of helmfile 1.5. One that is not named here is refused."""

import re
from collections.abc import Iterator

from project.common.trees import Tree


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# helmfile has acted on these by the time that it calls Helm, or the translation reads them.
STATE = _names("""
    apiVersions bases chart commonLabels defaultInherit environments filepath helmBinary helmDefaults helmfiles
    kubeContext kubeVersion kustomizeBinary lockFilePath missingFileHandler missingFileHandlerConfig namespace releases
    renderedvalues repositories templates values
""")
_HONOURED = _names("""
    args chart chartPath condition description devel directory env forceConflicts forceGoGetter inherit installed
    kubeContext labels missingFileHandler missingFileHandlerConfig name namespace needs noHooks secrets set setString
    setTemplate skipCRDs skipDeps syncArgs takeOwnership timeout trackMode values valuesPathPrefix valuesTemplate
    version wait
""")
# For helmfile's other commands, its output, its waiting, or the way to a repository, which the server has of its own.
_NO_BEARING = _names("""
    apiVersions deleteTimeout deleteWait diffArgs disableAutoDetectedKubeVersionForDiff disableValidation
    disableValidationOnInstall insecureSkipTLSVerify keyring kubeVersion kubedogBurst kubedogQPS plainHttp
    postRendererArgs skipKinds skipRefresh suppressDiff suppressOutputLineRegex trackFailOnError trackKinds trackLogs
    trackResources trackTimeout unitTests waitRetries
""")
# A release that succeeds is the same with and without these.
_NOTES = {
    "atomic": "a release that fails its health gate is rolled back. One that Helm fails to apply stays as it is, "
    "and so does a failed install",
    "cleanupOnFail": "the objects of a failed upgrade stay until the next upgrade or rollback",
    "createNamespace": "a missing namespace is created all the same",
    "disableOpenAPIValidation": "objects are validated all the same",
    "historyMax": "the server's HELM_HISTORY_MAX says how many revisions are kept",
    "skipSchemaValidation": "values are checked against the chart's schema all the same",
}
_CHANGES_OUTPUT = "Quarterdeck installs a chart's output as it is. Make the change in a chart of your own"
REFUSED = {
    "adopt": "Use `takeOwnership: true`",
    "cascade": "An uninstall always deletes what the release's objects own",
    "dependencies": "Declare them in the Chart.yaml of a chart of your own",
    "enableDNS": "Charts are rendered without DNS",
    "force": "Objects are patched, never replaced. `forceConflicts: true` takes over fields that others have changed",
    "forceNamespace": _CHANGES_OUTPUT,
    "hooks": "The server runs no commands of a helmfile. Run them in your pipeline, or make them the chart's hooks",
    "jsonPatches": _CHANGES_OUTPUT,
    "postRenderer": _CHANGES_OUTPUT,
    "recreatePods": "Put a checksum of the configuration into the pods' annotations",
    "reuseValues": "A stack declares all the values of a release. `ctl values` shows those that it has now",
    "strategicMergePatches": _CHANGES_OUTPUT,
    "syncReleaseLabels": "Helm's record gets only Quarterdeck's labels",
    "transformers": _CHANGES_OUTPUT,
    "updateStrategy": "A release is never uninstalled to get an upgrade through",
    "verify": "Quarterdeck checks no signatures of charts",
    "waitForJobs": "The health gate does not wait for Jobs. Helm does wait for a Job that is a chart's hook",
}
UNKNOWN = "Quarterdeck does not know what it does"
_KNOWN = _HONOURED | _NO_BEARING | _NOTES.keys() | REFUSED.keys()
_FOR_REMOVAL = ("hooks", "cascade")

REPOSITORY = _names("""
    caFile certFile keyFile keyring managed name oci passCredentials password plainHttp registryConfig skipTLSVerify url
    username
""")

# Helm's flags in `args` and `syncArgs`, and the fields that say the same.
_SWITCHES = {
    "--atomic": "atomic",
    "--cleanup-on-fail": "cleanupOnFail",
    "--create-namespace": "createNamespace",
    "--devel": "devel",
    "--force": "force",
    "--force-conflicts": "forceConflicts",
    "--no-hooks": "noHooks",
    "--skip-crds": "skipCRDs",
    "--take-ownership": "takeOwnership",
    "--wait": "wait",
    "--wait-for-jobs": "waitForJobs",
}
_SETTINGS = {"--history-max": "historyMax", "--timeout": "timeout"}
_IDLE_FLAGS = ("--debug", "--hide-notes", "--install", "--reset-values")
_VALUE_FLAGS = ("--set", "--set-string", "--set-file")  # helmfile hands `args` to Helm, so these are recorded
_FLAG = re.compile(r"(?:^| )(-[^ =]*)(?:=(\S*)| +([^- ]\S*))?")


def _flags(defaults: Tree, key: str) -> list[tuple[str, str]]:
    return [(flag, joined or apart) for flag, joined, apart in _FLAG.findall(" ".join(defaults.get(key, ())))]


def unknown_flags(defaults: Tree) -> Iterator[tuple[str, str]]:
    """With the field that has each."""
    for key, others in (("args", _IDLE_FLAGS + _VALUE_FLAGS), ("syncArgs", _IDLE_FLAGS)):
        yield from ((key, flag) for flag, _ in _flags(defaults, key) if flag not in (*_SWITCHES, *_SETTINGS, *others))


def in_force(defaults: Tree, release: Tree, *, has_default_wait: bool) -> Tree:
    """A release's fields over the defaults, and the flags over both, since Helm gets those last."""
    fields = {key: value for key, value in defaults.items() if value or key in ("createNamespace", "historyMax")}
    if has_default_wait:
        fields.setdefault("wait", False)
    fields |= {key: value for key, value in release.items() if value != ""}
    for flag, value in _flags(defaults, "syncArgs") + _flags(defaults, "args"):
        if flag in _SWITCHES:
            fields[_SWITCHES[flag]] = value.lower() not in ("false", "f", "0")
        elif flag in _SETTINGS:
            fields[_SETTINGS[flag]] = value
    return fields


def refusals(fields: Tree) -> Iterator[tuple[str, str]]:
    """Fields, with the reasons."""
    is_installed = fields.get("installed", True)
    is_idle = {
        "cascade": fields.get("cascade") != "orphan",
        "waitForJobs": not (fields.get("wait") or fields.get("atomic")),  # Helm ignores it then
    }
    for key, value in fields.items():
        if key not in _KNOWN:
            yield key, UNKNOWN
        elif key in REFUSED and value and not is_idle.get(key) and (is_installed or key in _FOR_REMOVAL):
            yield key, REFUSED[key]


def notes(fields: Tree) -> Iterator[str]:
    for key, note in _NOTES.items():
        if key in fields and (key == "historyMax" or bool(fields[key]) != (key == "createNamespace")):
            yield f"The helmfile sets `{key}`: {note}."


def options(fields: Tree) -> Tree:
    """As a stack's release has them."""
    # Helm never updates a CRD, and so helmfile does not.
    chosen: Tree = {"crds": "skip" if fields.get("skipCRDs") else "create"}
    if fields.get("wait") is False and not fields.get("atomic") and fields.get("trackMode") != "kubedog":
        chosen["wait"] = False
    same = ("timeout", "takeOwnership", "forceConflicts", "noHooks", "description")
    return chosen | {key: fields[key] for key in same if fields.get(key)}
