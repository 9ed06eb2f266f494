"""Select a model's orders, such as (p, q), by minimising a score."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import product
from typing import Annotated, Literal

from pydantic import Field

from tickercast.errors import TickercastError

type Lag = Annotated[int, Field(ge=0, le=100)]
type OrderSetting = Lag | tuple[Lag, Lag]  # fixed, or the lowest and highest to search
type Search = Literal["stepwise", "in_turn", "grid"]
type Order = tuple[int, ...]


def parse_order_range(key: str, choice: OrderSetting) -> range:
    lowest, highest = (choice, choice) if isinstance(choice, int) else choice
    if lowest > highest:
        raise TickercastError(f"model.{key}=[{lowest},{highest}] must give the lower order first.")
    return range(lowest, highest + 1)


def select_order(score: Callable[[Order], float], ranges: Sequence[range], search: Search) -> Order:
    """`stepwise` descends from the smallest model; `in_turn` optimises one order at a time."""
    score = cache(score)
    best = tuple(allowed[0] for allowed in ranges)
    if search == "grid":
        return min(product(*ranges), key=score)
    if search == "in_turn":
        for index, allowed in enumerate(ranges):
            best = min(((*best[:index], n, *best[index + 1 :]) for n in allowed), key=score)
        return best
    while (better := min([best, *_list_neighbours(best, ranges)], key=score)) != best:
        best = better
    return best


def _list_neighbours(order: Order, ranges: Sequence[range]) -> list[Order]:
    """Return the orders in `ranges` within an L1 distance of 2 from `order`."""
    grid = product(
        *(
            [n for n in range(current - 2, current + 3) if n in allowed]
            for current, allowed in zip(order, ranges, strict=True)
        )
    )
    return [new for new in grid if sum(abs(a - b) for a, b in zip(new, order, strict=True)) <= 2]
