"""Stand-ins for Cloudogu's best-known dogus: the same needs, and images that start only if those are met."""

from tests.support import dogus

ACCOUNTS = [{"Name": f"service-account-{verb}", "Command": f"/{verb}-sa.sh"} for verb in ("create", "remove")]
WAITS_FOR = {"cas": "ldap", "redmine": "postgresql"}


def _described(name, port, needs=(), accounts=(), **fields):
    defaults = {
        "Dependencies": [{"type": "dogu", "name": each} for each in needs],
        "ServiceAccounts": [{"Type": each} if isinstance(each, str) else each for each in accounts],
        "HealthChecks": [{"Type": "tcp", "Port": port}, {"Type": "state"}],
    }
    return dogus.descriptor(f"official/{name}", **defaults | fields)


# Those that need most come first, as the worst order in which to apply them.
SIX = {
    "redmine": _described("redmine", 3000, ["postgresql", "cas", "nginx", "postfix"], ["postgresql", "cas"]),
    "jenkins": _described(
        "jenkins",
        8080,
        ["cas", "nginx", "postfix"],
        ["cas", {"Type": "k8s-dogu-operator", "Kind": "k8s"}],
        ExposedPorts=[{"Type": "tcp", "Host": 50000, "Container": 50000}],
        Volumes=[{**dogus.DATA, "NeedsBackup": False}],
    ),
    "cas": _described(
        "cas", 8080, ["nginx", "postfix"], ["ldap"], OptionalDependencies=["ldap"], ExposedCommands=ACCOUNTS
    ),
    "ldap": _described("ldap", 389, ["postfix"], ExposedCommands=ACCOUNTS),
    "postgresql": _described("postgresql", 5432, ExposedCommands=ACCOUNTS),
    "postfix": _described("postfix", 25, HealthChecks=[{"Type": "tcp", "Port": 25}]),
}


def with_image(cluster, described):
    """The descriptor, with nothing changed but its image."""
    name = described["Name"].partition("/")[2]
    producers = [each["Type"] for each in described.get("ServiceAccounts", ()) if "Kind" not in each]
    lines = [
        "#!/bin/sh -e",
        "trap exit TERM",
        *(f"doguctl config -e sa-{each}/password" for each in producers),
        *([f"doguctl healthy --wait --timeout 120 {WAITS_FOR[name]}"] if name in WAITS_FOR else ()),
        f"httpd -p {described['HealthChecks'][0]['Port']} -h /www",
        "doguctl state ready",
        "sleep 86400 & wait",
    ]
    files = {"startup.sh": "\n".join(lines)}
    for each in described.get("ExposedCommands", ()):
        output = "echo 'password: s3cret'" if each["Name"] == "service-account-create" else ""
        files[each["Command"].lstrip("/")] = f"#!/bin/sh\n{output}\n"
    if len(producers) < len(described.get("ServiceAccounts", ())):
        files["k8s/account.yaml"] = f"{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: {name}}}}}"
    return {**described, "Image": dogus.build(cluster, described["Name"], described["Version"], files=files)["Image"]}


def admitted(policies, name):
    """The dogus and components that may call this dogu, or None if everyone may. The sandbox enforces no policy."""
    guards = [each["spec"] for each in policies if each["spec"]["podSelector"] == {"matchLabels": {"dogu.name": name}}]
    peers = (peer for spec in guards for rule in spec.get("ingress", ()) for peer in rule["from"])
    return {value for peer in peers for value in peer["podSelector"]["matchLabels"].values()} if guards else None
