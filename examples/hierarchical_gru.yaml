description: The winner of the search `questions`, and what becomes of it when one thing is changed
base:
  grammar: mulligan2021
  task: question
  side_tasks: [passive:hierarchical, tense:hierarchical]
  transformed_share: 0.75
  subject_clause_share: 0.25
  max_source_length: 29
  train_size: 30000
  dev_size: 200
  test_size: 500
  gen_size: 2000
  cell: gru
  attention: location
  bidirectional: true
  hidden_size: 80
  min_slots: 30
  cut_loss: false
  optimizer: adamw
  learning_rate: 0.00682
  weight_decay: 0.275
  warmup_steps: 100
  decay: linear
  clip_norm: 1
  loss: mean
  batch_size: 32
  max_steps: 5000
  eval_every: 500
  patience: null
  keep: last
cases:
  - {label: the winner}
  - {label: other data, data_seed: 1}
  - {label: no side tasks, side_tasks: []}
  - {label: passives only, side_tasks: [passive:hierarchical]}
  - {label: content attention, attention: content}
  - {label: one direction, bidirectional: false}
  - {label: an LSTM, cell: lstm}
  - {label: 48 units, hidden_size: 48}
  - {label: little weight decay, weight_decay: 0.01}
  - {label: the grammar's own mix, transformed_share: null, subject_clause_share: null}
seeds: [1000000, 1000001, 1000002, 1000003, 1000004, 1000005, 1000006, 1000007]  # those of its confirmation
