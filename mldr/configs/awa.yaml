# Fu et al., ECCV 2014, on Animals with Attributes: 40 auxiliary classes, 10 target classes.
format: 1
data:
  source: awa
# The authors' skip-gram vectors have no public address. Without that file, GloVe is downloaded.
space: [vectors/skipgram-100d.txt, glove]
vocabulary: glove
words:
  toughskin: tough skin
  longleg: long legs
  longneck: long neck
  chewteeth: chewing teeth
  meatteeth: meat teeth
  buckteeth: buck teeth
  strainteeth: filter teeth
  flys: flies
  quadrapedal: four legs
  newworld: new world
  oldworld: old world
  nestspot: nest
