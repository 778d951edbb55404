description: Three recurrent cells with three kinds of attention, on both tasks (McCoy et al. 2020)
base: {max_source_length: 29}
grid:
  task: [question, tense]
  cell: [srn, gru, lstm]
  attention: [none, location, content]
seeds: 100
