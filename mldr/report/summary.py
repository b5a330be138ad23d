"""What the terminal says of a tagged folder: counts or metrics, and what to judge next."""

import numpy as np

from mldr.metrics import evaluate
from mldr.report.best_threshold import best_threshold
from mldr.report.results import Results
from mldr.report.tables import format_table, metrics_table, per_label_table
from mldr.utils.escaping import printable

_MOST_ROWS = 20


def counts_table(results: Results) -> str:
    """How many images got each of the commonest labels, and how many got none."""
    counts = results.labels.sum(axis=0)
    commonest = np.argsort(-counts, kind="stable")[:_MOST_ROWS]
    rows = [[results.names[column], int(counts[column])] for column in commonest]
    rows.append(["(no label)", int((~results.labels.any(axis=1)).sum())])
    return format_table(["label", f"of {len(results.ids):,} images"], rows)


def judging_notes(results: Results) -> str:
    """The run's notices, how good the tags probably are, and which images to judge next."""
    notes = [*map(printable, results.notices)]
    if (quality := results.quality) is not None:
        worst = np.argsort(quality.per_label, kind="stable")[:_MOST_ROWS]  # NaN sorts last
        rows = [[results.names[i], f"{quality.per_label[i]:.2f}"] for i in worst]
        notes.append(
            f"From {quality.judged:,} judged images, the F1 of the others' tags is probably about "
            f"{quality.f1:.2f}."
        )
        if rows := [row for row in rows if row[1] != "nan"]:
            notes.append(format_table(["label, weakest first", "probable F1"], rows))
    if results.to_judge is not None:
        asked = [f"  {printable(results.ids[row])}" for row in results.to_judge]
        heading = "Judge these, and tag again with --examples:"
        notes.append("\n".join([heading, *asked]) if asked else "Every image has been judged.")
    return "\n\n".join(notes)


def truth_tables(results: Results) -> str:
    """The metrics, overall and by label, beside those of the model's plain scores."""
    assert results.truth is not None and results.cosines is not None
    truth, notes = results.truth, []
    if results.examples is not None:
        truth = np.where(results.examples >= 0, np.int8(-1), truth)
        notes.append("What the examples gave is left out.")
    known = truth.max(axis=1) >= 0
    if not known.any():
        return "The truth file says nothing about these images that the examples do not."
    plain, names = results.cosines, list(results.names)  # unknown cells count for nothing
    methods = {
        "mldr": evaluate(results.labels, results.scores, truth, names),
        "plain": evaluate(best_threshold(plain, truth), plain, truth, names),
    }
    notes.insert(0, f"Measured on {int(known.sum()):,} images.")
    notes.append(
        "plain: the model's own scores, at the threshold or top-k that suits the truth best."
    )
    return "\n\n".join([metrics_table(methods), per_label_table(methods), "\n".join(notes)])
