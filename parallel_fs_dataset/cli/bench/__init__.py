"""What ``pfsd bench`` measures. All of it only reads."""

from typing import Any, Dict

Result = Dict[str, Any]  # one row of a table, as the JSON has it


def rate(amount: float, seconds: float) -> float:
    return round(amount / max(seconds, 1e-9), 3)
