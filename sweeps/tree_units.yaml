description: Sequential cells, ordered neurons and the tree model, on both tasks (McCoy et al. 2020)
base: {max_source_length: 29}
grid:
  task: [question, tense]
  cell: [srn, gru, lstm, on_lstm, tree]
seeds: 100
