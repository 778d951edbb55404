description: Does any setting make a sequential model hierarchical on both tasks? M20's full protocol
# The data, the stopping rule and the optimizer are the defaults, which are M20's.
space:
  cell: [srn, gru, lstm, unsquashed_gru, squashed_lstm, on_lstm]
  attention: [none, location, content]
  hidden_size: {from: 32, to: 1024, log: true}
  learning_rate: {from: 0.00005, to: 0.05, log: true}
  dropout: {from: 0, to: 0.5, step: 0.1}
  teacher_forcing: {from: 0, to: 1, step: 0.25}
tasks: [question, tense]
min_test_exact: 0.9
seeds: 9
prune: {after: 3, keep: 0.33}
budget: 128
batch: 16
confirm: {candidates: 3, seeds: 50}
