description: A GRU and a tree model learn the same questions, and generalize in opposite ways
base:
  task: question
  hidden_size: 64
  optimizer: adam
  learning_rate: 0.01
  batch_size: 32
  max_steps: 1000
  eval_every: 100
  patience: null
  train_size: 30000
  dev_size: 500
  test_size: 2000
  gen_size: 2000
grid:
  cell: [gru, tree]
seeds: 4
