description: What in the training data makes a model hierarchical? Subject clauses, deciding examples and diversity
base:
  task: question
  optimizer: adam
  learning_rate: 0.001
  loss: mean
  clip_norm: 1
  batch_size: 32
  max_steps: 20000
  eval_every: 1000
  patience: null
  keep: last
  track_generalization: true
cases:
  - {label: GRU, cell: gru, hidden_size: 128, teacher_forcing: 1}
  - {label: Transformer, cell: transformer, objective: language_model, hidden_size: 128, warmup_steps: 500}
grid:
  subject_clause_share: [0, 0.25, 0.5]
  deciding_share: [0, 0.001, 0.01]
  distinct_shapes: [10, 30, 90]
seeds: 10
