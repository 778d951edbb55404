description: One run finished, one diverged, and one at a checkpoint
base: {hidden_size: 2, max_steps: 20, eval_every: 10, patience: null, train_size: 20, dev_size: 2, test_size: 5, gen_size: 5}
grid:
  learning_rate: [0.01, 1e38, 0.02]
