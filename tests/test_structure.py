"""What the import contracts cannot check themselves: that they cover every package, and allow no way round."""

import tomllib
from itertools import permutations

import grimp
import pytest

from tests.support.server import REPOSITORY

LINTER = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["tool"]["importlinter"]
DJANGOS_OWN = ("migrations", "management", "commands", "templatetags")


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph(*LINTER["root_packages"], cache_dir=None)


@pytest.fixture(scope="module")
def packages(graph):
    """Each with its modules and subpackages."""
    return {name: children for name in graph.modules if (children := graph.find_children(name))}


def test_each_package_with_subpackages_has_an_exhaustive_contract(packages):
    parents = {name.rpartition(".")[0] for name in packages if name.rpartition(".")[2] not in DJANGOS_OWN} - {""}
    ordered = {
        name for contract in LINTER["contracts"] if contract.get("exhaustive") for name in contract["containers"]
    }
    assert parents - ordered == set()


def test_no_two_parts_of_a_package_import_each_other(graph, packages):
    def with_parents(name):
        return [name.rsplit(".", depth)[0] for depth in range(name.count(".") + 1)]

    imports = {
        (one, other)
        for module in graph.modules
        for imported in graph.find_modules_directly_imported_by(module)
        for one in with_parents(module)
        for other in with_parents(imported)
    }
    siblings = (pair for children in packages.values() for pair in permutations(children, 2))
    assert [pair for pair in siblings if pair in imports and pair[::-1] in imports] == []


def test_only_the_site_is_exempt_from_a_contract():
    exempt = [line for contract in LINTER["contracts"] for line in contract.get("ignored_imports", ())]
    assert {line.partition(" ->")[0] for line in exempt} == {"project.site.**"}
