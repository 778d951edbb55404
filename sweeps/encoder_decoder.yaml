description: A tree in the encoder, the decoder, both or neither (McCoy et al. 2020)
base: {task: question, max_source_length: 29}
grid:
  encoder: [gru, tree]
  decoder: [gru, tree]
seeds: 100
