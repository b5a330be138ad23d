"""Jobs on an accelerator give the CPU's scores: on a simulated one, and on any real GPU."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
import torch

from tests.devices import jobs, simulated
from tests.processes import Process

CUDA, MPS = "simulated cuda tf32", "simulated mps"
# MPS's rules include CUDA's, and the paper's methods alone have code that only CUDA runs.
USUAL = {("methods", CUDA), ("methods", MPS), ("siglip2", MPS), ("tagging", MPS)}


def run_job(name, kind, tiny, folder):
    """In a process of its own. Leaves the job's scores."""
    if kind in (CUDA, MPS):
        simulated.install("mps" if kind == MPS else "cuda")
    if "tf32" in kind:
        torch.backends.cuda.matmul.fp32_precision = "tf32"
    torch.backends.cudnn.allow_tf32 = "tf32" in kind
    found = getattr(jobs, name)(jobs.Place("cpu" if kind == "cpu" else "auto", tiny, folder))
    assert kind not in (CUDA, MPS) or simulated.operations.total() > 10, "the device was not used"
    (folder / "scores").write_bytes(pickle.dumps(found))


def succeeds(folder, function, *args):
    own = {"MLDR_CACHE": str(folder / "cache")}
    status, output = Process(folder / "log", function, *args, environment=own).wait(900)
    if status != 0:
        pytest.fail(output, pytrace=False)


@pytest.fixture(scope="module")
def scores(tiny, tmp_path_factory):
    @cache
    def of(name, kind):
        folder = tmp_path_factory.mktemp(name)
        succeeds(folder, run_job, name, kind, tiny, folder)
        return pickle.loads((folder / "scores").read_bytes())

    return of


def cases():
    for job in (each.__name__ for each in jobs.ALL):
        for kind in (CUDA, MPS):
            yield pytest.param(
                job, kind, marks=() if (job, kind) in USUAL else pytest.mark.thorough
            )
        for kind in ("gpu", "gpu tf32"):
            yield pytest.param(job, kind, marks=pytest.mark.gpu)


@pytest.mark.parametrize(("job", "kind"), list(cases()))
def test_a_job_gives_the_scores_that_it_gives_on_the_cpu(scores, job, kind):
    found, expected = scores(job, kind), scores(job, "cpu")
    # Networks may round as they are allowed to, and a real GPU rounds more of their layers.
    most = {CUDA: 0.01, "gpu tf32": 0.1}.get(kind, 0.003)
    if job in ("methods", "multiview"):
        most = 0.002 if "gpu" in kind else 1e-4
    for step, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        assert np.abs(ours - theirs).mean() / max(theirs.std(), 1e-3) < most, f"step {step}"


def make_mistakes(like):
    device = simulated.install(like)
    here = torch.nn.functional.normalize(torch.randn(8, 100))
    there, rows = here.to(device), torch.arange(2).to(device)
    mistakes = [
        lambda: there + here,
        lambda: here[rows],
        there.numpy,
        lambda: torch.rand(2, generator=torch.Generator(), device=device),
    ]
    if like == "mps":
        square = there @ there.T
        mistakes += [there.double, there.to_sparse_csr, lambda: torch.linalg.eigh(square)]
        mistakes += [lambda: torch.cholesky_solve(square, square)]
        mistakes += [lambda: ThreadPoolExecutor().submit(here.to, device).result()]
    for mistake in mistakes:
        with pytest.raises((RuntimeError, TypeError)):
            mistake()
    for precision, rounds in (("ieee", False), ("tf32", True)):
        torch.backends.cuda.matmul.fp32_precision = precision
        assert bool(((there @ there.T).diagonal() - 1).abs().max() > 1e-5) == rounds
    layer = torch.nn.Linear(2, 2)
    weight = layer.weight
    assert layer.to(device).weight is weight and weight.device == device


@pytest.mark.parametrize("like", ["cuda", "mps"])
def test_the_simulated_device_refuses_and_rounds_as_a_real_one_does(tmp_path, like):
    succeeds(tmp_path, make_mistakes, like)
