"""python -m tests.chaos: docs/internals/chaos.md describes it."""

import argparse
import os
import signal
import sys

import django


def main():
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"  # which also cuts it off from any cluster but its own
    django.setup()
    from tests.chaos import running

    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description="Breaks a real `serve` on purpose.")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, metavar="N", help="default: one lap, which meets every step boundary")
    parser.add_argument(
        "--only",
        nargs="+",
        default=[],
        choices=running.choices(),
        metavar="KIND",
        help="out of: %(choices)s",
    )
    parser.add_argument("--rounds", nargs="+", type=int, metavar="N", help="play only these rounds of the plan")
    parser.add_argument("--inputs", type=int, default=5000, metavar="N", help="for each parser; default: %(default)s")
    parser.add_argument("--list", action="store_true", help="print the plan, and run nothing")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Stopped."))
    sys.exit(running.run(parser.parse_args()))


if __name__ == "__main__":
    main()
