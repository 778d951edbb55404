description: Does the order of sentence lengths, which a cohort shares, shift results more than seeds do?
base: {task: question, cell: gru, attention: location, hidden_size: 64, max_source_length: 29}
grid:
  order_seed: [0, 1, 2, 3]
seeds: 6
