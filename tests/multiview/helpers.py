"""Small generated attribute data, in memory and in the formats of the published sets."""

import h5py
import numpy as np
import scipy.io
import scipy.sparse
import torch

CLASSES = [
    f"{colour}+{kind}"
    for colour in ("red", "blue", "grey")
    for kind in ("ant", "bee", "cod", "doe")
]
ATTRIBUTES = ["furry", "big", "fast", "striped", "horned", "wet", "tame", "loud"]
UNSEEN = ["red+bee", "blue+cod", "grey+doe"]


def shifted_views(count=40, classes=4, seed=0, noise=0.5):
    """Three noisy linear views of one latent space. The predicted two are shrunk and shifted."""
    random = np.random.default_rng(seed)
    centres = 3 * np.eye(classes, 6)
    truth = np.repeat(np.arange(classes), count)
    views, prototypes = {}, {}
    for name, width in (("features", 20), ("attributes", 9), ("words", 7)):
        mixing = random.normal(size=(6, width))
        points = (centres[truth] + noise * random.normal(size=(len(truth), 6))) @ mixing
        points += noise * random.normal(size=points.shape)
        if name != "features":
            prototypes[name] = torch.tensor(centres @ mixing).float()
            points = 0.3 * points + 4 * random.normal(size=width)
        views[name] = torch.tensor(points).float()
    return views, prototypes, torch.tensor(truth)


def animals(count=16, seed=0):
    """Features (instances, 16), class numbers, and the signatures that the features follow."""
    random = np.random.default_rng(seed)
    signatures = random.random((len(CLASSES), len(ATTRIBUTES))) < 0.5
    classes = random.permutation(np.repeat(np.arange(len(CLASSES)), count))
    clean = signatures[classes] @ random.normal(size=(len(ATTRIBUTES), 16))
    return (clean + 0.6 * random.normal(size=clean.shape)).astype(np.float32), classes, signatures


def write_table(path, signatures, classes=CLASSES):
    rows = [[name, *map(str, row * 1)] for name, row in zip(classes, signatures, strict=True)]
    path.write_text("".join(",".join(row) + "\n" for row in [["class", *ATTRIBUTES], *rows]))
    return path


def write_vectors(path, signatures, seed=0):
    """Word vectors in which a class lies near the sum of its attributes."""
    random = np.random.default_rng(seed)
    basis = random.normal(size=(len(ATTRIBUTES), 10))
    words = dict(zip(ATTRIBUTES, basis, strict=True))
    for name, row in zip(CLASSES, signatures, strict=True):
        words[name.replace("+", "_")] = (row - 0.4) @ basis + 0.1 * random.normal(size=10)
    words |= {f"filler{number}": random.normal(size=10) for number in range(40)}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{w} {' '.join(f'{x:.4f}' for x in v)}\n" for w, v in words.items()))
    return path


def write_awa_text(folder, signatures):
    folder.mkdir(parents=True, exist_ok=True)
    for file, names in (("classes.txt", CLASSES), ("predicates.txt", ATTRIBUTES)):
        (folder / file).write_text("".join(f"{i:6}\t{name}\n" for i, name in enumerate(names, 1)))
    (folder / "testclasses.txt").write_text("\n".join(UNSEEN) + "\n")
    np.savetxt(folder / "predicate-matrix-binary.txt", signatures, fmt="%d")
    return folder


def write_mat(path, variables, version):
    """Version 7.3 as MATLAB lays it out: column-major, with cells as references to UTF-16."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if version == "5":
        cells = {
            k: np.array(v, object)[:, None] for k, v in variables.items() if isinstance(v, list)
        }
        scipy.io.savemat(path, variables | cells, do_compression=True)
        return path
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            if isinstance(value, list):
                texts = [np.frombuffer(text.encode("utf-16-le"), "<u2")[:, None] for text in value]
                stored = [
                    file.create_dataset(f"#refs#/{name}{i}", data=t) for i, t in enumerate(texts)
                ]
                file.create_dataset(
                    name, data=[[text.ref for text in stored]], dtype=h5py.ref_dtype
                )
            elif scipy.sparse.issparse(value):
                group = file.create_group(name)
                group.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
                group["data"] = value.data
                group["ir"], group["jc"] = value.indices.astype("u8"), value.indptr.astype("u8")
            else:
                file[name] = value.T
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(116) + bytes(8) + b"\x00\x02IM")
    return path


def usaa_variables(seed=0):
    """Eight classes, with more columns than videos and one video of zeros."""
    random = np.random.default_rng(seed)
    signatures = random.random((8, 12)) < 0.5
    mixing = random.random((12, 150))
    variables = {}
    for side, count in (("train", 6), ("test", 5)):
        classes = np.tile(np.arange(8), count)
        attributes = signatures[classes]
        attributes[:8] ^= random.random((8, 12)) < 0.3
        features = attributes @ mixing + random.random((len(classes), 150))
        features[3] = 0
        variables |= {
            f"X{side}": features,
            f"{side}_attr": attributes.astype(float),
            f"{side}_video_label": classes[:, None] + 1.0,
        }
    return variables, signatures
