"""From forecasts to positions: target weights, trading rules, fills, costs and orders."""
