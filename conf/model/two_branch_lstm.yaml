defaults:
  - /fitting@_here_: network
  - _self_

name: two_branch_lstm
hidden_size: 60  # units of each LSTM
num_layers: 1  # layers of each LSTM
scales: [1]  # one LSTM for each, stepping so many bars at a time, such as [1,5,22]
indicators: 2  # the last columns, which go to the dense branch; 0 leaves that branch out
indicator_size: 20  # units of the indicator branch
dense_size: 64  # units of the dense layer that joins the branches
dropout: 0.0  # the dropout probability
lr: auto
patience: auto
weight_decay: 0.1  # weight decay; with less, predict needs years more history
date_effects: true
