# Fu et al., ECCV 2014, on USAA: the mean of its three splits.
format: 1
data:
  source: usaa
space: glove
words:
  Dinning_room: dining room
  bkg_talking_noise: background talk
  Small_baloon: small balloon
  Big_baloon: big balloon
  Baby_hight_chair: baby high chair
