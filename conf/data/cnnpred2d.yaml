# The CNNpred indices with their 82 features, one market at a time. Downloaded unless data.path
# is given. The markets are DJI, NASDAQ, NYSE, RUSSELL and SP500; data.tickers picks among them.
defaults: [ohlcv, _self_]
name: cnnpred2d
