# Fu et al., BMVC 2014: train on Scene and Natural Scene, test on eight labels of IAPR TC-12.
# For a branch's most frequent labels: --data.target "{source: iaprtc12, branch: animal, top: 8}"
format: 1
model:
  trunk: resnet50.a1_in1k
  image_size: 231
data:
  auxiliary: [scene, natural-scene]
  target: iaprtc12
  space: glove
  words: {dessert: desert}  # the data set's spelling
inference:
  method: tramp
  literal: true
  k: 30
  self_train: true
