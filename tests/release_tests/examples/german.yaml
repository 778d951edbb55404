description: German verb-first questions, learned by a GRU and by a tree model
extensions: [german.py]
base:
  grammar: german.gr
  task: verb_first
  hidden_size: 64
  optimizer: adam
  learning_rate: 0.01
  batch_size: 32
  max_steps: 600
  eval_every: 200
  patience: null
  train_size: 10000
  dev_size: 200
  test_size: 1000
  gen_size: 1000
grid:
  cell: [gru, tree]
seeds: 2
