description: A plain torch module with a differentiable stack, and a metric of one's own
extensions: [stack_rnn.py]
metrics: [length_metrics.py]
base:
  cell: stack_rnn
  hidden_size: 64
  stack_depth: 16
  optimizer: adam
  learning_rate: 0.005
  decay: linear
  clip_norm: 1
  loss: mean
  batch_size: 32
  max_steps: 2000
  eval_every: 500
  patience: null
  train_size: 30000
  dev_size: 200
  test_size: 1000
  gen_size: 1000
seeds: 2
