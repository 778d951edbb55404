description: The Transformer language model of Murty et al. (2023), with the defaults of their program
base:
  cell: transformer
  objective: language_model
  hidden_size: 512
  # Their program passes its `--n_heads 4` to the model as the feed-forward multiplier, and leaves the heads at 8.
  heads: 8
  feedforward_size: 2048
  activation: relu
  norm: post
  attention_bias: false
  attention_dropout: 0.1
  feedforward_dropout: 0.1
  embedding_dropout: 0
  initialization: xavier
  optimizer: adamw
  learning_rate: 0.0001
  adam_epsilon: 1e-7
  weight_decay: 0
  warmup_steps: 10000
  decay: linear
  decay_steps: 2000000
  clip_norm: 1
  loss: mean
  batch_size: 8
  max_steps: 300000
  eval_every: 3000
  patience: null
  keep: last
  track_generalization: true
cases:
  - {task: question, layers: 6}
  - {task: tense, layers: 4}
seeds: 20
