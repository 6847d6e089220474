"""The steps of one host, with their titles."""

STEPS = {
    "check": "Check that a sibling serves",
    "exclude": "Take out of traffic",
    "drain": "Wait for queries",
    "config": "Write the configuration",
    "volumes": "Prepare the volumes",
    "statefulset": "Update the StatefulSet",
    "service": "Update the Service",
    "start": "Wait for the server",
    "schema": "Copy the schema",
    "replicate": "Wait for replication",
    "include": "Put into traffic",
    "remove": "Remove",
}
