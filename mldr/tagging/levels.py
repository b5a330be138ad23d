"""Each label's own cut, from how strong its evidence typically is in the collection."""

from torch import Tensor

from mldr.tagging.survey import Survey

USUAL = 2.2  # the logit of a typical sighting, where the cut is right as it stands
FOLLOW = 1.4  # how far the cut moves for each logit that sightings are stronger than that
PRIOR_SIGHTINGS = 4.0
PRIOR_SHARE = 0.002  # false sightings grow with the collection, so the prior must grow too
LARGEST_SHIFT = 3.0
PREVALENCE = 0.5


def label_offsets(found: Survey) -> Tensor:
    """What to add to each label's logits: (labels,).

    Where "sea" usually fills the frame, a sliver of it is not what the user means; where "fork"
    is always a sliver, it is. A label with few sightings takes the level of all labels together,
    and a collection with few sightings keeps the logits that it has.
    """
    images = len(found.logits)
    prior = PRIOR_SIGHTINGS + PRIOR_SHARE * images
    shortfall = FOLLOW * (USUAL * found.sightings - found.strength)
    overall = shortfall.sum() / (found.sightings.sum() + prior)
    offsets = (shortfall + prior * overall) / (found.sightings + prior)
    # A label that is on most images, as in a folder of deserts, deserves the benefit of the doubt.
    prevalence = found.sightings / (images + PRIOR_SIGHTINGS)
    return offsets.clamp(-LARGEST_SHIFT, LARGEST_SHIFT) + PREVALENCE * prevalence**2
