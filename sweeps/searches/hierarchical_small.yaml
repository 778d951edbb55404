description: The same question at a size for a laptop. Small models, Adam and 1,500 steps; not M20's protocol
base:
  optimizer: adam
  batch_size: 32
  max_steps: 1500
  decay: linear
  clip_norm: 100
  patience: null
  eval_every: 300
  teacher_forcing: 1
  train_size: 20000
  dev_size: 200
  test_size: 500
  gen_size: 1000
space:
  cell: [gru, lstm, on_lstm]
  attention: [location, content]  # without attention, 1,500 steps are too few to learn the task
  hidden_size: {from: 40, to: 64, step: 8}
  learning_rate: {from: 0.004, to: 0.02, log: true}
  dropout: {from: 0, to: 0.3, step: 0.1}
tasks: [question, tense]
min_test_exact: 0.9
seeds: 3
prune: {after: 1, keep: 0.4}
budget: 24
batch: 6
confirm: {candidates: 3, seeds: 10}
