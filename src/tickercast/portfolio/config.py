"""The config's `backtest` section, and the rules that follow from it."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from tickercast.errors import TickercastError

type Auto = Literal["auto"]
type BasisPoints = Annotated[float, Field(ge=0, lt=10_000)]
type Fraction = Annotated[float, Field(gt=0, le=1)]
type Schedule = PositiveInt | Literal["daily", "weekly", "monthly"]
type Strategy = Literal[
    "auto", "cost_aware", "qlib", "long_flat", "long_short", "top_k", "crossover", "none"
]

BASIS_POINT = 1e-4
MIN_BROAD_TICKERS = 20  # from which `auto` is `cost_aware`
SIZING_KEYS = ("leverage", "max_weight", "volatility_target", "trade_rate", "band")


@dataclass(frozen=True)
class BacktestConfig:
    """docs/portfolio.md explains each key. The defaults also apply to runs stored without one."""

    strategy: Strategy = "auto"
    min_liquidity: NonNegativeFloat | None = None  # see get_backtest_settings
    benchmark: str | None = None
    # Signal
    half_life: Annotated[float, Field(ge=0, le=1000)] | Auto = "auto"
    beta_neutral: bool | Auto = "auto"
    sectors: str | None = None
    fast: PositiveInt = 50
    slow: PositiveInt = 200
    # Target weights
    long_only: bool = False
    top_k: PositiveInt = 20
    fraction: Annotated[float, Field(gt=0, le=0.5)] = 0.2
    leverage: Annotated[float, Field(gt=0, le=100)] = 1.0
    max_weight: PositiveFloat | None = None
    volatility_target: Fraction | None = None
    # Orders
    rebalance: Schedule = 1
    trade_rate: Fraction | Auto = "auto"
    band: NonNegativeFloat | Auto = "auto"
    swap_count: PositiveInt = 5
    # Fills
    trade_at: Literal["next_open", "next_close"] = "next_open"
    price_limit: Fraction | None = None
    void_suspect_gains: bool = True
    # Costs
    cost_bps: BasisPoints = 10.0
    sell_cost_bps: BasisPoints | None = None
    tick_size: NonNegativeFloat | Auto = "auto"
    spread: str | None = None
    borrow_bps: NonNegativeFloat = 0.0
    capital: PositiveFloat | None = None
    impact: NonNegativeFloat = 1.0

    def __post_init__(self) -> None:
        if self.fast >= self.slow:
            raise TickercastError(
                f"backtest.fast={self.fast} must be fewer bars than backtest.slow={self.slow}."
            )
        for key in self._list_unused_keys():
            if (value := getattr(self, key)) != getattr(BacktestConfig, key):
                raise TickercastError(
                    f"backtest.{key}={value} has no effect on backtest.strategy={self.strategy}. "
                    "Omit it, or choose another strategy."
                )

    def _list_unused_keys(self) -> tuple[str, ...]:
        match self.strategy:
            case "qlib":
                return SIZING_KEYS
            case "long_short":
                return ("swap_count", "long_only")
            case "cost_aware" if not self.long_only:
                return ("swap_count", "fraction")
        return ("swap_count",)

    def choose_strategy(self, ticker_count: int, is_cross_sectional: bool) -> str:
        if self.strategy != "auto":
            return self.strategy
        is_broad = ticker_count >= MIN_BROAD_TICKERS
        if not (is_broad or is_cross_sectional):
            return "long_flat"
        # A long-short `cost_aware` would ignore `fraction`.
        if self.long_only or (is_broad and self.fraction == BacktestConfig.fraction):
            return "cost_aware"
        return "long_short"

    def is_beta_neutral(self, strategy: str) -> bool:
        return strategy == "cost_aware" if self.beta_neutral == "auto" else self.beta_neutral

    @property
    def sell_bps(self) -> float:
        return self.cost_bps if self.sell_cost_bps is None else self.sell_cost_bps


@dataclass(frozen=True)
class Rules:
    """The values of the keys that may be `auto`. A run stores them in metrics.json."""

    strategy: str
    ticker_count: int  # on the first test date
    half_life: float = 0.0
    trade_rate: float = 1.0
    band: float = 0.0
