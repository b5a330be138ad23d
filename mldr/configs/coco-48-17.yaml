# COCO with 48 seen and 17 unseen labels. Images with no unseen label train, and the others test.
# To test on the validation images: --data.target "{source: coco, part: val2017}"
# To test on seen and unseen labels together: --data.generalised true
format: 1
model:
  trunk: resnet50.a1_in1k
  image_size: 231
data:
  auxiliary: [coco]
  unseen: coco-17
  space: glove
inference:
  top: [3, 5]
