// Which images are shown, and in what order.

// Among mistakes, the label filters and counts go by the labels that are mistaken.
const SUBSETS = {
  all: { title: "All images" },
  unjudged: { title: "Not judged" },
  judged: { title: "Judged" },
  untagged: { title: "No label" },
  mistakes: { title: "Mistakes", mistaken: isMistake },
  wrong: { title: "Wrong labels", mistaken: isWrong },
  missed: { title: "Missed labels", mistaken: isMissed },
};
const ORDERS = {
  doubt: "Least certain first",
  certainty: "Most certain first",
  highest: "Highest score first",
  lowest: "Lowest score first",
  name: "By file name",
};

class Shown {
  #collection;
  #judgements;
  #foldedIds;
  #byName;
  wanted = new Map(); // label → true for "with", false for "without"
  subset = "all";
  order = "doubt";
  text = "";
  rows = [];

  constructor(collection, judgements) {
    this.#collection = collection;
    this.#judgements = judgements;
  }

  /** The label that was last asked for: the one to sort by, to mark and to judge with Y and N. */
  get focus() {
    return [...this.wanted].findLast(([, wanted]) => wanted)?.[0];
  }

  get isFiltered() {
    return this.wanted.size > 0 || this.subset !== "all" || this.text !== "";
  }

  /** Ask for images with or without a label; asking the same again lifts the filter. */
  toggle(label, wanted) {
    const before = this.wanted.get(label);
    this.wanted.delete(label);
    if (before !== wanted) this.wanted.set(label, wanted);
  }

  /** Replace all the filters. */
  reset(wanted = [], subset = "all") {
    Object.assign(this, { wanted: new Map(wanted), subset, text: "" });
  }

  /** Work out `rows`. Judging does not call this, so an image never vanishes while it is judged. */
  update() {
    const { ids, byDoubt } = this.#collection;
    const text = folded(this.text);
    const wanted = [...this.wanted];
    if (text) this.#foldedIds ??= ids.map(folded);
    const fits = (row) => {
      if (text && !this.#foldedIds[row].includes(text)) return false;
      const labels = this.#labels(row);
      return this.#inSubset(row, labels) && wanted.every(([l, has]) => labels.includes(l) === has);
    };
    const all = this.order === "name" ? (this.#byName ??= inNameOrder(ids)) : Array.from(byDoubt);
    this.rows = this.#sorted(all.filter(fits));
  }

  /** How many of the shown images have each label. */
  counts() {
    const counts = new Uint32Array(this.#collection.names.length);
    for (const row of this.rows) for (const label of this.#labels(row)) counts[label]++;
    return counts;
  }

  #labels(row) {
    const { mistaken } = SUBSETS[this.subset];
    return mistaken ? this.#collection.labels(row, mistaken) : this.#judgements.labels(row);
  }

  #inSubset(row, labels) {
    if (SUBSETS[this.subset].mistaken) return labels.length > 0;
    if (this.subset === "untagged") return labels.length === 0;
    return this.subset === "all" || this.#judgements.isJudged(row) === (this.subset === "judged");
  }

  #sorted(rows) {
    const { order, focus } = this;
    const collection = this.#collection;
    if (order === "doubt" || order === "name") return rows;
    if (order === "certainty") return rows.reverse();
    const keys = new Float32Array(collection.ids.length);
    for (const row of rows) {
      const labels = focus === undefined ? collection.labels(row, () => true) : [focus];
      keys[row] = Math.max(...labels.map((label) => collection.strength(row, label)));
    }
    return rows.sort((a, b) => (order === "highest" ? keys[b] - keys[a] : keys[a] - keys[b]));
  }
}

/** The rows by file name, with 2.jpg before 10.jpg. */
function inNameOrder(ids) {
  const { compare } = new Intl.Collator(undefined, { numeric: true });
  return [...ids.keys()].sort((a, b) => compare(ids[a], ids[b]));
}
