description: Structure in the input against structure in the model (McCoy et al. 2020)
base: {max_source_length: 29}
grid:
  task: [question, tense]
cases:
  - {cell: gru}
  - {cell: gru, brackets: true}
  - {cell: tree}
  - {cell: tree, parses: right_branching}
seeds: 100
