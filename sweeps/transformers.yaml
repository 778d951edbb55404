description: Transformer forms and objectives on three tasks (after Ahuja et al. 2024)
base:
  cell: transformer
  hidden_size: 256
  layers: 4
  heads: 8
  optimizer: adamw
  learning_rate: 0.0003
  warmup_steps: 2000
  clip_norm: 1
  loss: mean
  batch_size: 32
  max_steps: 50000
  patience: null
  keep: last
  track_generalization: true
cases:
  - {task: question}
  - {task: tense}
  - {task: passive, grammar: mulligan2021}
grid:
  objective: [seq2seq, language_model, prefix_lm, causal_seq2seq]
seeds: 10
