"""DMP: each image takes the label set of its nearest prototype (Eq. 3)."""

import torch
from torch import Tensor

from mldr.inference.inputs import unit_rows
from mldr.inference.prediction import Prediction
from mldr.inference.prototypes import Prototypes


def dmp(embeddings: Tensor, prototypes: Prototypes) -> Prediction[Tensor]:
    fit = unit_rows(embeddings, "embeddings") @ prototypes.vectors.T - 1e-6 * prototypes.sets.sum(1)
    margins = [
        fit.where(has, -1).amax(1) - fit.where(~has, -1).amax(1) for has in prototypes.sets.T
    ]
    return Prediction(prototypes.sets[fit.argmax(1)], torch.stack(margins, dim=1))
