# Generated landscapes: no data set and no word-vector file are needed.
format: 1
model:
  trunk: resnet18.a1_in1k
  image_size: 128
data:
  auxiliary: [{source: landscapes, part: auxiliary}]
  target: {source: landscapes, part: target}
  space: minilm
  batch_size: 32
trainer:
  max_epochs: 15
