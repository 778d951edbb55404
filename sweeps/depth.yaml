description: Trained where modifiers do not nest, does a model form questions where they nest two to five deep?
base:
  grammar: recursive
  task: question
  max_depth: 1
  optimizer: adam
  learning_rate: 0.001
  loss: mean
  clip_norm: 1
  batch_size: 32
  max_steps: 20000
  eval_every: 1000
  patience: null
  keep: last
cases:
  - {label: GRU, cell: gru, hidden_size: 128, teacher_forcing: 1}
  - {label: Transformer, cell: transformer, objective: language_model, hidden_size: 128, warmup_steps: 500}
gen_sets:
  depth_1: {depth: 1}
  depth_2: {depth: 2}
  depth_3: {depth: 3}
  depth_4: {depth: 4}
  depth_5: {depth: 5}
seeds: 10
