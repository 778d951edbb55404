description: t5-small, fine-tuned briefly on questions. It needs the extra `pretrained`
base:
  pretrained: t5-small
  learning_rate: 0.0003
  batch_size: 8
  max_steps: 100
  eval_every: 100
  patience: null
  train_size: 10000
  dev_size: 30
  test_size: 150
  gen_size: 150
seeds: 2
