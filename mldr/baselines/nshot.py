"""An RBF support vector machine trained on a few labelled instances."""

import torch
from torch import Tensor

PENALTY = 10.0
EMBEDDED_PENALTY = 1.0


def rbf_kernel(points: Tensor, rows: Tensor) -> Tensor:
    """(points, rows): the kernel to some of the points; its width is the mean squared distance."""
    width = 2 * points.var(0, correction=0).sum()
    return (-torch.cdist(points, points[rows]).square() / width).exp()


def svm(kernel: Tensor, rows: Tensor, classes: Tensor, penalty: float) -> Tensor:
    """The class of every point, given its kernel to the labelled `rows` and their classes."""
    from sklearn.svm import SVC

    matrix = kernel.double().cpu().numpy()
    machine = SVC(C=penalty, kernel="precomputed")
    machine.fit(matrix[rows.cpu().numpy()], classes.cpu().numpy())
    return torch.from_numpy(machine.predict(matrix)).to(classes.device)
