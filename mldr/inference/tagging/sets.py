"""From logits to label sets, within the user's rules and hierarchy."""

import torch
from torch import Tensor

from mldr.inference.tagging.records import DecisionRules, Vocabulary

FULL_LEAN = 2.0  # logits: the threshold moves between scores of 0.88 and 0.12


def choose_sets(logits: Tensor, rules: DecisionRules, vocabulary: Vocabulary) -> Tensor:
    """Take labels from the likeliest down to the threshold, passing over those that break a rule.

    logits: (images, labels), infinite where judged, and no lower for a parent than for its child.
    A judgement outranks the rules.
    """
    likely = logits > rules.threshold - FULL_LEAN * rules.lean
    if rules.max_labels is None and not rules.exclusive:
        return likely
    device, names = logits.device, vocabulary.names
    groups = [set(group) for group in rules.exclusive]
    membership = logits.new_tensor([[name in group for group in groups] for name in names])
    above = likely.new_zeros(len(names), len(names))
    above[*vocabulary.ancestors()] = True
    # Ties go by name, so that the order of the list does not matter.
    by_name = torch.tensor(sorted(range(len(names)), key=names.__getitem__), device=device)
    ranking = by_name[logits[:, by_name].argsort(dim=1, descending=True, stable=True)]

    rows = torch.arange(logits.shape[0], device=device)
    steps = likely.sum(1).max()

    def goes_on(place: Tensor, *_: Tensor) -> Tensor:
        return place < steps

    def step(place: Tensor, chosen: Tensor, implied: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        label = ranking.index_select(1, place[None])[:, 0]
        more = (chosen | above[label]).scatter(1, label[:, None], True)
        fits = (more & ~(implied | above[label])).sum(1) <= (rules.max_labels or len(names))
        allowed = (chosen.float() @ membership).clamp_min(1)
        fits &= (more.float() @ membership <= allowed).all(1)
        take = (likely[rows, label] & (fits | logits[rows, label].isposinf()))[:, None]
        return place + 1, chosen | more & take, implied | above[label] & take

    state = torch.zeros_like(steps), torch.zeros_like(likely), torch.zeros_like(likely)
    if torch.compiler.is_exporting():  # Python's loop would be unrolled, once for each label
        return torch.while_loop(goes_on, step, state)[1] & likely
    while goes_on(*state):
        state = step(*state)
    return state[1] & likely


def imply(values: Tensor, ancestors: Tensor) -> Tensor:
    """Raise each parent's value (images, labels) to the highest of its children's."""
    if not ancestors.numel():
        return values
    children, parents = ancestors
    return values.scatter_reduce(
        1, parents.expand(values.shape[0], -1), values[:, children], "amax"
    )


def complete(cells: Tensor, ancestors: Tensor) -> Tensor:
    """Fill unknown cells: what has a child has its parent, and what lacks a parent has no child."""
    if not ancestors.numel():
        return cells
    present, absent = imply(cells == 1, ancestors), imply(cells == 0, ancestors.flip(0))
    return torch.where((cells < 0) & (present != absent), present.to(cells), cells)
