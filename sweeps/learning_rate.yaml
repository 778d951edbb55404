description: Learning rate against hierarchical generalization (McCoy et al. 2020)
base: {task: question, cell: gru, attention: location, max_source_length: 29}
grid:
  learning_rate: {from: 0.0001, to: 0.00208, step: 0.00002}
seeds: per_point
analysis: {correlate: [learning_rate]}
