description: Nine sequential architectures at seven learning rates (McCoy et al. 2020)
base: {task: question, max_source_length: 29}
grid:
  cell: [srn, gru, lstm]
  attention: [none, location, content]
  learning_rate: [5e-5, 1e-4, 5e-4, 1e-3, 5e-3, 1e-2, 5e-2]
seeds: 10
