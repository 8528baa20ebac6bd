# scikit-learn's bundled digits: about a minute on two cores, with nothing to download.
space:
  kind: conv
  layers: 3
  heights: [1, 3, 5]
  widths: [1, 3, 5]
  filters: [16, 32, 48]
task:
  kind: images
  data: digits
  epochs: 8
search:
  trials: 16
