"""Scores, significance, leaderboard and backtest, all from the forecasts table."""
