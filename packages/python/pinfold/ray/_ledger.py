"""One budget for many workers. It lives in the driver, so losing a worker cannot lose it."""

# Money is counted in whole units, so that rounding cannot add up to more than the limit.
UNITS_A_DOLLAR = 10**9


class Ledger:
    """Money is set aside before an attempt starts, and only a report gives any of it back."""

    def __init__(self, limit: float, most_each: float | None) -> None:
        self._free = _units(limit)
        self._most_each = None if most_each is None else _units(most_each)
        self._open = 0

    def reserve(self, waiting: int) -> float | None:
        """An allowance for the first of `waiting` tasks, or `None` if it should wait for more."""
        wanted = self._free // waiting if self._most_each is None else self._most_each
        if self._open and (wanted > self._free or wanted <= 0):
            return None
        allowance = max(0, min(wanted, self._free))
        self._free -= allowance
        self._open += 1
        return allowance / UNITS_A_DOLLAR

    def settle(self, allowance: float, spent: float) -> None:
        self._free += _units(allowance) - _units(spent)
        self._open -= 1


def _units(dollars: float) -> int:
    return round(dollars * UNITS_A_DOLLAR)
