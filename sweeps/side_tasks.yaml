description: Three targets with hierarchical or linear side tasks (Mulligan et al. 2021)
base:
  grammar: mulligan2021
  withhold: differing_auxiliaries
  max_source_length: 29
  cell: gru
  attention: content
  min_slots: 30
  cut_loss: false
cases:
  - {task: question}
  - {task: question, side_tasks: [tense:hierarchical]}
  - {task: question, side_tasks: [tense:linear]}
  - {task: question, side_tasks: [passive:hierarchical]}
  - {task: question, side_tasks: [passive:linear]}
  - {task: question, side_tasks: [tense:hierarchical, passive:hierarchical]}
  - {task: question, side_tasks: [tense:linear, passive:linear]}
  - {task: tense}
  - {task: tense, side_tasks: [question:hierarchical]}
  - {task: tense, side_tasks: [question:linear]}
  - {task: tense, side_tasks: [passive:hierarchical]}
  - {task: tense, side_tasks: [passive:linear]}
  - {task: tense, side_tasks: [question:hierarchical, passive:hierarchical]}
  - {task: tense, side_tasks: [question:linear, passive:linear]}
  - {task: passive}
  - {task: passive, side_tasks: [question:hierarchical]}
  - {task: passive, side_tasks: [question:linear]}
  - {task: passive, side_tasks: [tense:hierarchical]}
  - {task: passive, side_tasks: [tense:linear]}
  - {task: passive, side_tasks: [question:hierarchical, tense:hierarchical]}
  - {task: passive, side_tasks: [question:linear, tense:linear]}
seeds: 10
