# ln O[t+h]/C[t]
name: open
horizon: 1  # in bars
entry: close  # where the label starts: close, tradable or next_close
auxiliary: []  # other targets that a network learns alongside
