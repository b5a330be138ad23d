"""Making folders of files for the readers' tests."""


def make(folder, files):
    """Write files from a mapping to their content, or empty ones from a list of names."""
    for name in files:
        content = files[name] if isinstance(files, dict) else b""
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def label_sets(collection):
    """Each image's labels, by id."""
    pairs = zip(collection.ids, collection.labels, strict=True)
    return {i: {n for n, has in zip(collection.names, row, strict=True) if has} for i, row in pairs}
