# Ridge regression for numbers, logistic regression for classes.
name: linear
lags: 1  # bars of features in each row
max_rows: 1000000  # more training rows than this are sampled; null uses all
alpha: [1, 100, 1000, 10000, 100000]  # the L2 penalty, or several for validation to choose from
