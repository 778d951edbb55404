description: A cell of one's own beside the GRU
extensions: [minimal_gru.py]
base:
  attention: location
  hidden_size: 64
  optimizer: adam
  learning_rate: 0.01
  decay: linear
  teacher_forcing: 1
  batch_size: 32
  max_steps: 1000
  eval_every: 200
  patience: null
  train_size: 10000
  dev_size: 200
  test_size: 1000
  gen_size: 1000
grid:
  cell: [gru, minimal_gru]
seeds: 2
