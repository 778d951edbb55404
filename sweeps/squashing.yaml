description: GRUs and LSTMs with and without squashed gates (McCoy et al. 2020)
base: {task: question, attention: location, max_source_length: 29}
grid:
  cell: [gru, unsquashed_gru, lstm, squashed_lstm]
seeds: 100
