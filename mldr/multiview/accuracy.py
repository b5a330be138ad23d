"""The accuracy of single-label predictions."""

from torch import Tensor


def accuracies(predicted: Tensor, truth: Tensor) -> dict[str, float]:
    """Mean class accuracy, over the classes that occur, and plain accuracy.

    Both are (instances,) class numbers. A truth of −1 is left out; if all are, nothing is given.
    """
    judged = truth >= 0
    if not judged.any():
        return {}
    truth, right = truth[judged], (predicted == truth)[judged].double()
    sizes = truth.bincount()
    by_class = (truth.bincount(right) / sizes)[sizes > 0]
    return {"mean_class_accuracy": float(by_class.mean()), "accuracy": float(right.mean())}
