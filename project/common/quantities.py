"""Kubernetes' quantities, such as 10Gi or 250m. The client library's reader also takes NaN and endless exponents."""

import re
from fractions import Fraction

_UNITS = {
    **{unit: Fraction(1000) ** power for power, unit in enumerate(("n", "u", "m", "", *"kMGTPE"), -3)},
    **{f"{unit}i": Fraction(1024) ** power for power, unit in enumerate("KMGTPE", 1)},
}
_NUMBER = r"[-+]?(?:[0-9]{1,30}\.?[0-9]{0,30}|\.[0-9]{1,30})(?:[eE][-+]?[0-9]{1,2}$)?"
_QUANTITY = re.compile(rf"({_NUMBER})({'|'.join(_UNITS)})")


def parse(quantity: object) -> Fraction | None:
    found = _QUANTITY.fullmatch(str(quantity).strip())
    return Fraction(found[1]) * _UNITS[found[2]] if found else None
