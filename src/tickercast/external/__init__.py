"""Forecasts that were made elsewhere, as a forecasts table like that of a run."""
