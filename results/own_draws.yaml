description: Do the medians that differ from McCoy et al.'s still differ when no two runs share data or an order?
base: {max_source_length: 29}
cases:
  - {task: question, cell: gru, side_tasks: [tense:hierarchical], auxiliaries: true, seed: 0, data_seed: 1, order_seed: 1}
  - {task: question, cell: gru, side_tasks: [tense:hierarchical], auxiliaries: true, seed: 1, data_seed: 2, order_seed: 2}
  - {task: question, cell: gru, side_tasks: [tense:hierarchical], auxiliaries: true, seed: 2, data_seed: 3, order_seed: 3}
  - {task: question, cell: gru, side_tasks: [tense:hierarchical], auxiliaries: true, seed: 3, data_seed: 4, order_seed: 4}
  - {task: question, cell: gru, side_tasks: [tense:hierarchical], auxiliaries: true, seed: 4, data_seed: 5, order_seed: 5}
  - {task: question, cell: gru, side_tasks: [tense:hierarchical], auxiliaries: true, seed: 5, data_seed: 6, order_seed: 6}
  - {task: tense, cell: gru, side_tasks: [question:hierarchical], auxiliaries: true, seed: 0, data_seed: 1, order_seed: 1}
  - {task: tense, cell: gru, side_tasks: [question:hierarchical], auxiliaries: true, seed: 1, data_seed: 2, order_seed: 2}
  - {task: tense, cell: gru, side_tasks: [question:hierarchical], auxiliaries: true, seed: 2, data_seed: 3, order_seed: 3}
  - {task: tense, cell: gru, side_tasks: [question:hierarchical], auxiliaries: true, seed: 3, data_seed: 4, order_seed: 4}
  - {task: tense, cell: gru, side_tasks: [question:hierarchical], auxiliaries: true, seed: 4, data_seed: 5, order_seed: 5}
  - {task: tense, cell: gru, side_tasks: [question:hierarchical], auxiliaries: true, seed: 5, data_seed: 6, order_seed: 6}
  - {task: tense, cell: tree, evidence: hierarchical, seed: 0, data_seed: 1, order_seed: 1}
  - {task: tense, cell: tree, evidence: hierarchical, seed: 1, data_seed: 2, order_seed: 2}
  - {task: tense, cell: tree, evidence: hierarchical, seed: 2, data_seed: 3, order_seed: 3}
  - {task: tense, cell: tree, evidence: hierarchical, seed: 3, data_seed: 4, order_seed: 4}
  - {task: tense, cell: tree, evidence: hierarchical, seed: 4, data_seed: 5, order_seed: 5}
  - {task: tense, cell: tree, evidence: hierarchical, seed: 5, data_seed: 6, order_seed: 6}
