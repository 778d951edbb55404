description: Nine sequential architectures at seven hidden sizes (McCoy et al. 2020)
base: {task: question, max_source_length: 29}
grid:
  cell: [srn, gru, lstm]
  attention: [none, location, content]
  hidden_size: [32, 64, 128, 256, 512, 1024, 2048]
seeds: 10
