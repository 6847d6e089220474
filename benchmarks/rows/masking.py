"""Masking a release with ten times as many Secrets."""

import base64
import random
import statistics
from collections.abc import Iterator

from benchmarks.harness import Bench, timed
from benchmarks.results import Result
from project.common.masking import Masker
from project.common.trees import Tree


def _release(count: int) -> tuple[Tree, list[Tree], str]:
    chance = random.Random(1)

    def pem(kind: str) -> str:
        return f"-----BEGIN {kind}-----\n{base64.encodebytes(chance.randbytes(1200)).decode()}-----END {kind}-----\n"

    values, objects, log = {}, [], []
    for name in (f"site-{number}" for number in range(count)):
        site = values[name] = {"password": chance.randbytes(9).hex(), "word": f"w{chance.randbytes(6).hex()}"}
        entries = {"tls.crt": pem("CERTIFICATE"), "tls.key": pem("PRIVATE KEY"), "file": f"a: 1\nb: {site['word']}\n"}
        objects.append({"kind": "Secret", "metadata": {"name": name}, "stringData": entries})
        objects.append({"kind": "ConfigMap", "metadata": {"name": name}, "data": {"copy": f"use {site['word']}"}})
        log.append(f"{name} tried {site['password']}")
    return values, objects, "\n".join(log)


def _seconds(count: int, rounds: int) -> float:
    values, objects, log = _release(count)

    def mask() -> None:
        masker = Masker(b"key").learn_values(values).learn_objects(objects)
        shown = [masker.values(values), [masker.object(each) for each in objects], masker.text(log)]
        assert str(shown).count("<secret:") == 7 * count

    return statistics.median(timed(mask) for _ in range(rounds))


def measure(bench: Bench) -> Iterator[Result]:
    few, many = bench.scaled(1000), bench.scaled(10_000)
    _seconds(10, 1)  # loads the libraries
    ours, peer = _seconds(many, bench.rounds), _seconds(few, bench.rounds)
    yield Result(f"Masking {many:,} Secrets", ours, peer=peer, beside=f"{few:,} Secrets", target=13)
