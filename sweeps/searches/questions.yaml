description: Can a model without trees, and with no deciding example, write whole hierarchical questions?
base:
  grammar: mulligan2021
  withhold: strict  # The paper's own rule leaves some deciding questions in training.
  max_source_length: 29
  train_size: 30000
  dev_size: 200
  test_size: 500
  gen_size: 2000
  optimizer: adamw
  loss: mean
  clip_norm: 1
  batch_size: 32
  warmup_steps: 100
  decay: linear
  max_steps: 5000
  eval_every: 500
  patience: null
  keep: last  # Dev accuracy is perfect early, and regularization goes on working after that.
# A recurrent model without attention does not learn to copy a sentence in so few steps, so none is tried.
space:
  - cell: [gru, lstm, on_lstm]
    attention: [location, content]
    bidirectional: [false, true]
    hidden_size: {from: 32, to: 80, step: 16}
    min_slots: 30
    learning_rate: {from: 0.002, to: 0.03, log: true}
    side_tasks: &side_tasks
      - []
      - [passive:hierarchical]
      - [tense:hierarchical]
      - [tense:hierarchical, passive:hierarchical]
    transformed_share: &transformed_share [0.25, 0.5, 0.75]
    subject_clause_share: &subject_clause_share [0.25, 0.5, 0.75]
    teacher_forcing: [0.5, 1]
    cut_loss: false
    weight_decay: &weight_decay {from: 0.003, to: 1, log: true}
    dropout: &dropout {from: 0, to: 0.3, step: 0.1}
    label_smoothing: &label_smoothing [0, 0.1]
  - cell: transformer
    objective: [seq2seq, language_model, prefix_lm, causal_seq2seq]
    positions: [sinusoidal, learned, none]
    layers: [2, 3]
    hidden_size: [32, 48]
    learning_rate: {from: 0.001, to: 0.01, log: true}
    side_tasks: *side_tasks
    transformed_share: *transformed_share
    subject_clause_share: *subject_clause_share
    weight_decay: *weight_decay
    dropout: *dropout
    label_smoothing: *label_smoothing
tasks: question
metric: gen_exact
min_test_exact: 0.9
seeds: 9
prune: {after: 1, keep: 0.33}
budget: 150
batch: 16
confirm: {candidates: 3, seeds: 24}
