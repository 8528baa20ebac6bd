# A package can instead register the class in the entry-point group archwright.spaces, and give its name as the kind.
space:
  kind: custom_space.py:MlpSpace
  depth: 2
task:
  kind: images
  data: digits
  epochs: 5
search:
  trials: 8
