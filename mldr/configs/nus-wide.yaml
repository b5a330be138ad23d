# NUS-WIDE: train on 925 tags, test on the 81 concepts.
# To test on all 1,006 together: --data.target "{source: nus-wide, part: test, generalised: true}"
format: 1
model:
  trunk: resnet50.a1_in1k
  image_size: 231
data:
  auxiliary: [{source: nus-wide, part: train}]
  target: {source: nus-wide, part: test}
  space: glove
inference:
  top: [3, 5]
