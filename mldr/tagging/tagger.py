"""Fit a tagger to a collection, and tag new images with it."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from mldr.tagging.records import Choice, Evidence, Tags, Vocabulary


@dataclass(frozen=True, eq=False)
class Tagger:
    """Tags images, each by itself."""

    vocabulary: Vocabulary
    choice: Choice

    def predict(self, evidence: Evidence) -> Tags:
        """Tag new images."""
        vocabulary, choice = self.vocabulary, self.choice
        count, phrases = len(vocabulary.names), vocabulary.vectors
        owners = torch.arange(count) if vocabulary.owners is None else vocabulary.owners
        members = torch.eye(count)[torch.as_tensor(owners)]
        words = phrases
        if vocabulary.background is not None:
            apart = (vocabulary.background @ phrases.T).amax(1) < 0.92
            words = torch.cat([phrases, vocabulary.background[apart]])

        def shares(points: Tensor) -> Tensor:
            logits = 100 * normalize(points.float(), dim=-1) @ words.T
            return logits.softmax(-1)[..., : len(phrases)] @ members

        scores, places = shares(evidence.embeddings), None
        if evidence.regions is not None and evidence.areas is not None:
            found = shares(evidence.regions[:]) * evidence.areas[:].float().sqrt()[..., None]
            scores = 1 - (1 - scores) * (-found.sum(1) / 3.5).exp()
            places = found.argmax(1).to(torch.int8)
        labels = scores > 0.4 - 0.3 * choice.lean
        plain = normalize(evidence.embeddings.float(), dim=1) @ (members.T @ phrases).T
        return Tags(labels, scores, (scores * (1 - scores)).sum(1), plain, places)


def fit_tagger(
    evidence: Evidence,
    vocabulary: Vocabulary,
    choice: Choice,
    examples: Tensor | np.ndarray | None = None,
) -> tuple[Tagger, Tags]:
    """Tag a collection."""
    tagger = Tagger(vocabulary, choice)
    tags = tagger.predict(evidence)
    if examples is not None:
        given = torch.as_tensor(examples)
        tags.labels[given >= 0] = given[given >= 0] > 0
        tags.scores[given >= 0] = given[given >= 0].float()
    return tagger, tags
