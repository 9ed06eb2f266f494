name: open_to_close
horizon: 1
auxiliary: []
