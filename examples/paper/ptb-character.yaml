# ptb-word.yaml at the character level. The paper only transferred its cell to this task: for that, set
# space.cells to [nas, lstm].
space:
  kind: cell
  base: 8
task:
  kind: text
  data: ptb
  unit: character
  valid_size: 500000  # all of the validation split
  params: 16000000
  bptt: 100
  dropout: 0.2
  recurrent_dropout: 0.2
  layers: 2
  tied: true
  epochs: 35
  init_scale: 0.04
  normalize: false
  optimizer: {name: adam, lr: 0.001, max_grad_norm: 1}
search:
  strategy: reinforce
  trials: 15000
  reward: inverse_square
  early_stopping: false
  controller: {optimizer: {name: adam, lr: 0.0005}, entropy: 0}
cluster: {shards: 20, replicas: 400, samples: 1, accumulate: 10, workers: 400, gpus_per_worker: 0}
