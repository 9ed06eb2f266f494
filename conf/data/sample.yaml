# The S&P 500 and NASDAQ bars, 1999-2018, that the arch package ships.
defaults: [ohlcv, _self_]
name: sample
