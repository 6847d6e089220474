"""Generated charts. A chart has several variants of each part, and its values pick one of each, or none."""

import json
from dataclasses import dataclass, replace

from project.common import yaml
from tests.releases_app.plans import objects

VARIANTS = 4
OFF = "none"
# How often a chart has each part. Those that take the cluster long are rare.
PARTS = {
    objects.config: 0.9,
    objects.vault: 0.6,
    objects.service: 0.7,
    objects.web: 0.8,
    objects.claim: 0.6,
    objects.database: 0.5,
    objects.access: 0.3,
    objects.hooks: 0.4,
    objects.gadgets: 0.3,
    objects.annex: 0.06,
}


@dataclass(frozen=True)
class Chart:
    name: str
    minor: int
    parts: dict  # each function of `objects`: {variant: [object]}
    definitions: dict  # each folder: the CRD in its `crds/`

    @classmethod
    def generate(cls, random, name):
        parts = [part for part, chance in PARTS.items() if random.random() < chance]
        definitions = _definitions(random, name) if random.random() < 0.35 else {}
        parts = [*(parts or [objects.config]), *([objects.widget] if definitions else [])]
        return cls(name, 0, {part: _variants(random, part, name) for part in parts}, definitions)

    def successor(self, random, minor):
        anew = {part: _variants(random, part, self.name) for part in self.parts if random.random() < 0.4}
        definitions = self.definitions and _definitions(random, self.name)
        return replace(self, minor=minor, parts=self.parts | anew, definitions=definitions)

    @property
    def version(self):
        return f"1.{self.minor}.0"

    def first_values(self, random):
        chosen = {
            part.__name__: objects.rarely(random, random.choice([*self.parts[part]]), OFF, 0.2) for part in self.parts
        }
        return {**chosen, "text": random.choice(objects.ODD_TEXTS), "subchart": random.random() < 0.5}

    def edited_values(self, random, values):
        """Only the keys that change, of which there is at least one."""
        choices = {part.__name__: [*variants, OFF, OFF] for part, variants in self.parts.items()}
        choices |= {"text": objects.ODD_TEXTS, "subchart": [True, False]}
        keys = random.sample([*choices], random.randint(1, min(4, len(choices))))
        return {key: random.choice([each for each in choices[key] if each != values.get(key)]) for key in keys}

    def rendered(self, values):
        return [each for part, variants in self.parts.items() for each in variants.get(values.get(part.__name__), [])]

    def files(self, section=""):
        """A module's values are in a `section`."""
        path = f"{section}." if section else ""
        metadata = {"apiVersion": "v2", "name": self.name, "version": self.version}
        files = {"templates/text.yaml": _config_map(f"{self.name}-text", f"{{{{ toJson .Values.{path}text }}}}")}
        for part, variants in self.parts.items():
            files[f"templates/{part.__name__}.yaml"] = "".join(
                f'{{{{ if eq (toString .Values.{path}{part.__name__}) "{variant}" }}}}\n'
                + "".join(f"---\n{yaml.dump(each)}" for each in made)
                + "{{ end }}\n"
                for variant, made in variants.items()
            )
        if self.definitions:
            metadata["dependencies"] = [{"name": "extra", "version": "1.0.0", "condition": f"{path}subchart"}]
            files["charts/extra/Chart.yaml"] = "{apiVersion: v2, name: extra, version: 1.0.0}"
            files["charts/extra/templates/extra.yaml"] = _config_map(f"{self.name}-extra", "extra")
            files |= {f"{folder}crds/types.yaml": yaml.dump(each) for folder, each in self.definitions.items()}
        files["Chart.yaml"] = json.dumps(metadata)
        return {name: text.encode() for name, text in files.items()}  # as text, they would be dedented


def _variants(random, part, name):
    return {f"v{number}": part(random, name) for number in range(VARIANTS)}


def _definitions(random, name):
    return {
        "": objects.definition(random, name, "Widget", always_v1=True),
        "charts/extra/": objects.definition(random, name, "Sprocket"),
    }


def _config_map(name, text):
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n  text: {text}\n"
