description: Hidden size against hierarchical generalization (McCoy et al. 2020)
base: {task: question, cell: gru, attention: location, max_source_length: 29}
grid:
  hidden_size: {from: 60, to: 357, step: 3}
seeds: per_point
analysis: {correlate: [hidden_size]}
