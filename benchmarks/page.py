"""The review page in headless Chromium: time to open, filter and judge, and between frames.

    python -m benchmarks.page [--images 100000] [--labels 20]

The peer is a plain gallery of the same thumbnails: one lazily loaded figure an image.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import Browser, sync_playwright

from benchmarks.measure import hardware
from mldr.report.page import write_page
from mldr.report.results import Results
from mldr.report.tables import format_table
from mldr.report.thumbnails import make_thumbnails

PHOTOS = 2_000  # the rows are links to this many files: more than a scroll brings into sight
FRAMES, PIXELS_A_FRAME = 300, 40  # 2,400 pixels a second, a fast flick

PAINTED = """async () => {
  await document.querySelector("#grid img").decode();
  for (const _ of [1, 2]) await new Promise(requestAnimationFrame);
}"""
SCROLL = """async ([frames, pixels]) => {
  const grid = document.getElementById("grid");
  const times = [];
  for (let frame = 0; frame <= frames; frame++) {
    grid.scrollTop += pixels;
    times.push(await new Promise(requestAnimationFrame));
  }
  return times;
}"""
FILTER = """async () => {
  const start = performance.now();
  document.querySelector("#labels button").click();
  for (const _ of [1, 2]) await new Promise(requestAnimationFrame);
  return performance.now() - start;
}"""
JUDGE_ALL = """async () => {
  document.getElementById("reset").click();
  const start = performance.now();
  document.getElementById("select-all").click();
  document.querySelector("#verdicts .confirm").click();
  for (const _ of [1, 2]) await new Promise(requestAnimationFrame);
  return performance.now() - start;
}"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=100_000)
    parser.add_argument("--labels", type=int, default=20)
    parser.add_argument("--no-peer", action="store_true", help="skip the plain gallery")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        page, gallery = Path(scratch, "page.html"), Path(scratch, "gallery.html")
        results = make_results(Path(scratch, "photos"), args.images, args.labels)
        write_page(page, results)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        rows = [["mldr", *measure(browser, page)]]
        if not args.no_peer:
            write_gallery(gallery, results, page)
            rows.append(["plain gallery", *measure(browser, gallery)])
        print(f"{args.images:,} images, {args.labels:,} labels, Chromium {browser.version}")
    print(hardware())
    header = ["page", "MB", "open, s", "filter, ms", "judge all, ms"]
    print(format_table([*header, "frame, ms: median", "95%", "worst"], rows))


def make_results(root: Path, images: int, labels: int) -> Results:
    """Seeded tags, about two an image, with a truth and region maps."""
    rng = np.random.default_rng(0)
    root.mkdir()
    ids = [f"IMG_{number:06}.jpg" for number in range(images)]
    for number, name in enumerate(ids):
        if number < PHOTOS:
            colours = Image.fromarray(rng.integers(0, 256, (24, 32, 3), dtype=np.uint8))
            colours.resize((352, 264), Image.Resampling.BILINEAR).save(root / name)
        else:
            (root / name).symlink_to(ids[number % PHOTOS])
    scores = rng.random((images, labels), dtype=np.float32)
    threshold = 1 - 2 / labels
    return Results(
        ids,
        [f"label {number}" for number in range(labels)],
        scores > threshold,
        scores,
        root,
        uncertainty=rng.random(images),
        truth=(scores > 1 - 2.4 / labels).astype(np.int8),
        best_region=rng.integers(0, 16, scores.shape, dtype=np.int8),
        region_maps=rng.integers(0, 16, (images, 14, 14), dtype=np.uint8),
    )


def write_gallery(path: Path, results: Results, page: Path) -> None:
    assert results.root is not None
    start, rests = make_thumbnails([results.root / name for name in results.ids], page)
    figures = (
        f'<figure><img loading="lazy" width="192" height="144" src="{start}{rest}">'
        f"<figcaption>{', '.join(results.tags(row))}<br>{results.ids[row]}</figcaption></figure>"
        for row, rest in enumerate(rests)
    )
    style = "#grid{height:95vh;width:860px;overflow:auto}figure{float:left;margin:7px;"
    style += "width:192px;height:200px;overflow:hidden}"
    path.write_text(f'<!doctype html><style>{style}</style><div id="grid">{"".join(figures)}</div>')


def measure(browser: Browser, path: Path) -> list[str | None]:
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    page.set_default_timeout(600_000)
    page.wait_for_timeout(3_000)  # the browser's own start is not the page's
    start = time.perf_counter()
    page.goto(path.as_uri())
    page.wait_for_selector("#grid img", state="attached")
    page.evaluate(PAINTED)
    opening = time.perf_counter() - start
    frames = np.diff(page.evaluate(SCROLL, [FRAMES, PIXELS_A_FRAME]))
    is_ours = page.query_selector("#labels") is not None
    actions = [f"{page.evaluate(code):.0f}" if is_ours else None for code in (FILTER, JUDGE_ALL)]
    page.close()
    spread = (f"{milliseconds:.1f}" for milliseconds in np.percentile(frames, [50, 95, 100]))
    return [f"{path.stat().st_size / 1e6:.1f}", f"{opening:.1f}", *actions, *spread]


if __name__ == "__main__":
    main()
