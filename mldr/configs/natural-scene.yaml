# Fu et al., BMVC 2014: train on Scene, test on Natural Scene, with the algorithms as printed.
# For skip-gram vectors add: --data.space wikipedia
format: 1
model:
  trunk: resnet50.a1_in1k
  image_size: 231
data:
  auxiliary: [scene]
  target: natural-scene
  space: glove
inference:
  method: tramp
  literal: true
  k: 30
  self_train: true
  self_train_k: 100
