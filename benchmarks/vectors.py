"""Resolving ten labels among a million words, beside gensim's own memory-mapped form.

python -m benchmarks.vectors [--words N]

Each look-up is timed as a whole new process, imports included.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from gensim.models import KeyedVectors

from mldr.report.tables import format_table
from mldr.spaces.store import write_store

DIM = 100
LOOK_UPS = {
    "mldr": "from mldr.spaces import open_space; open_space(path).vectors(labels)",
    "gensim": "from gensim.models import KeyedVectors; KeyedVectors.load(path, mmap='r')[labels]",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--words", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    words = [f"word{number}" for number in range(options.words)]
    labels = words[:: -max(1, options.words // 10)][:10]
    vectors = np.random.default_rng(0).random((options.words, DIM), dtype=np.float32)

    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_store(folder / "mldr", zip(words, vectors, strict=True), folder)
        peer = KeyedVectors(DIM)
        peer.vectors, peer.index_to_key = vectors, words
        peer.key_to_index = {word: row for row, word in enumerate(words)}
        peer.save(str(folder / "gensim"))
        for reader, look_up in LOOK_UPS.items():
            code = f"path, labels = {str(folder / reader)!r}, {labels!r}; {look_up}"
            rows.append([reader, *np.median([_run(code) for _ in range(options.repeats)], axis=0)])
    print(f"{len(labels)} labels among {options.words:,} words of {DIM} dimensions")
    print(format_table(["reader", "seconds", "CPU seconds"], rows))


def _run(code: str) -> tuple[float, float]:
    """The wall and CPU time of a new interpreter."""
    cpu, wall = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    subprocess.run([sys.executable, "-c", code], check=True)
    return time.perf_counter() - wall, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu


if __name__ == "__main__":
    main()
