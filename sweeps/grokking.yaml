description: A Transformer language model's generalization long after it fits, by depth (after Murty et al. 2023)
base:
  task: question
  cell: transformer
  objective: language_model
  tied_embeddings: true
  hidden_size: 512
  heads: 8
  optimizer: adamw
  learning_rate: 0.0001
  warmup_steps: 10000
  clip_norm: 10
  loss: mean
  batch_size: 8
  max_steps: 300000
  eval_every: 3000
  patience: null
  keep: last
  track_generalization: true
grid:
  layers: [2, 4, 6, 8, 10]
seeds: 10
