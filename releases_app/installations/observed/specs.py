"""The history of installations' specs."""

from releases_app.installations import masking, resources
from releases_app.installations.desired.manifest.model import KIND
from releases_app.specs.history import History

SPECS = History("installation", lambda resource: resources.manifest_of({**resource, "kind": KIND}), masking.manifest)
