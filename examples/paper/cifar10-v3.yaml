# Zoph and Le's third CIFAR-10 search: 13 densely connected blocks of 3 layers, with two max pools.
space:
  kind: conv
  heights: [1, 3, 5, 7]
  widths: [1, 3, 5, 7]
  layers: 39
  block: 3
  pool_after: [13, 24]
  filters: [6, 12, 24, 36]
task:
  kind: images
  data: cifar10
  valid_size: 5000
  whitening: standardize  # or decorrelate
  shift: 4
  flip: true
  epochs: 50
  score_epochs: 5
  batch_size: 128
  optimizer: {name: nesterov, lr: 0.1, weight_decay: 1e-4, schedule: constant}
search:
  strategy: reinforce
  trials: 12800
  reward: cubed
  early_stopping: false
  controller: {optimizer: {name: adam, lr: 0.0006}, entropy: 0}
cluster: {shards: 20, replicas: 100, samples: 8, accumulate: 1, workers: 800, gpus_per_worker: 1}
