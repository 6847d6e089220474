from decimal import Decimal

from kubernetes.utils.quantity import parse_quantity


def parse(quantity: object) -> Decimal:
    """Such as 10Gi. Raises `ValueError`."""
    return Decimal(parse_quantity(str(quantity)))
