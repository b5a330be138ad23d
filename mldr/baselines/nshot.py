"""An RBF support vector machine trained on a few labelled instances."""

import torch
from torch import Tensor

PENALTY = 10.0
EMBEDDED_PENALTY = 1.0


def rbf_kernel(points: Tensor, rows: Tensor) -> Tensor:
    """The kernel from unit vectors to some of them; its width is their mean squared distance."""
    half_width = (1 - points.mean(0).square().sum()).clamp(min=1e-6)
    return (points @ points[rows].T).sub_(1).div_(half_width).exp_()


def svm(kernel: Tensor, rows: Tensor, classes: Tensor, penalty: float) -> Tensor:
    """The class of every point, given its kernel to the labelled `rows` and their classes."""
    from sklearn.svm import SVC

    matrix = kernel.double().cpu().numpy()
    machine = SVC(C=penalty, kernel="precomputed")
    machine.fit(matrix[rows.cpu().numpy()], classes.cpu().numpy())
    return torch.from_numpy(machine.predict(matrix)).to(classes.device)
