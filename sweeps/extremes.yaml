description: The GRU with location attention at extreme sizes and rates (McCoy et al. 2020)
base: {task: question, cell: gru, attention: location, max_source_length: 29}
cases:
  - {hidden_size: 64}
  - {hidden_size: 1024}
  - {learning_rate: 0.0005}
  - {learning_rate: 0.005}
seeds: 100
