description: One task ambiguous, the other shown to be hierarchical (McCoy et al. 2020)
base: {cell: gru, max_source_length: 29}
cases:
  - {task: question}
  - {task: question, side_tasks: [tense:hierarchical]}
  - {task: question, side_tasks: [tense:hierarchical], auxiliaries: true}
  - {task: tense}
  - {task: tense, side_tasks: [question:hierarchical]}
  - {task: tense, side_tasks: [question:hierarchical], auxiliaries: true}
seeds: 100
