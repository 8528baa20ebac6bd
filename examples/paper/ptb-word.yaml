# Zoph and Le's search for a recurrent cell on Penn Treebank.
space:
  kind: cell
  base: 8
task:
  kind: text
  data: ptb
  unit: word
  params: 25000000
  dropout: 0.5
  recurrent_dropout: 0.25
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
