from market.conftest import write

__all__ = ["write"]
