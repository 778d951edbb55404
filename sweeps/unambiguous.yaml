description: Training sets that show the hierarchical or the linear rule (McCoy et al. 2020)
base: {max_source_length: 29}
grid:
  task: [question, tense]
  cell: [gru, tree]
  evidence: [hierarchical, linear]
seeds: 100
