// What the user has confirmed and rejected. An image's marks are a string with a character a label.

const PRESENT = "1";
const ABSENT = "0";
const UNKNOWN = "?";

class Judgements {
  #collection;
  #blank;
  #given; // row → marks that came with the page
  #edited = new Map(); // row → marks made since
  #elsewhere = []; // stored edits of images or labels that this page lacks
  #history = [];
  #key;
  unsaved = false;
  stored = true; // false when the browser refuses to keep the edits

  constructor(collection) {
    this.#collection = collection;
    this.#blank = UNKNOWN.repeat(collection.names.length);
    this.#given = new Map(collection.examples);
    this.#key = `mldr/1 ${location.pathname} ${collection.photoUrl}`;
    this.restore();
  }

  marks(row) {
    return this.#edited.get(row) ?? this.#given.get(row) ?? this.#blank;
  }

  isJudged(row) {
    return this.marks(row) !== this.#blank;
  }

  rows() {
    const rows = new Set([...this.#given.keys(), ...this.#edited.keys()]);
    return [...rows].filter((row) => this.isJudged(row));
  }

  /** The image's labels that bear a mark. */
  marked(row, mark) {
    const marks = this.marks(row);
    const found = [];
    for (let at = marks.indexOf(mark); at >= 0; at = marks.indexOf(mark, at + 1)) found.push(at);
    return found;
  }

  /** The image's labels once the user's word has overruled the model's. */
  labels(row) {
    const tagged = this.#collection.labels(row, (flags) => flags & TAGGED);
    if (!this.isJudged(row)) return tagged;
    const marks = this.marks(row);
    return [...tagged.filter((label) => marks[label] === UNKNOWN), ...this.marked(row, PRESENT)];
  }

  /** Apply [label, mark] pairs to an image, as one step to undo. */
  judge(row, changes) {
    const before = this.marks(row);
    for (const [label, mark] of changes) this.#mark(row, label, mark);
    if (this.marks(row) === before) return;
    this.#history.push([row, before]);
    this.#store(true);
  }

  get canUndo() {
    return this.#history.length > 0;
  }

  /** Take back the last step, and return its row. */
  undo() {
    const [row, marks] = this.#history.pop();
    this.#edited.set(row, marks);
    this.#store(true);
    return row;
  }

  /** Download the file that `--examples` reads. The byte order mark is for Excel. */
  save() {
    const { ids, names } = this.#collection;
    const rows = this.rows().sort((a, b) => a - b);
    const lines = rows.map((row) => [csvCell(ids[row]), ...this.marks(row)]);
    const table = [["path", ...names.map(csvCell)], ...lines].map((line) => `${line.join(",")}\n`);
    const url = URL.createObjectURL(new Blob(["\ufeff", ...table], { type: "text/csv" }));
    make("a", { href: url, download: "corrections.csv" }).click();
    this.#store(false);
  }

  /**
   * Read the edits back from the browser. They are kept by name, so they outlive a page that is
   * made again; one is dropped once the page itself brings another judgement than it did then.
   */
  restore() {
    let kept = { edits: [], unsaved: false };
    try {
      kept = JSON.parse(localStorage.getItem(this.#key)) ?? kept;
    } catch {
      this.stored = false;
    }
    const { ids, names } = this.#collection;
    const wanted = new Set(kept.edits.map(([id]) => id));
    const rows = new Map();
    ids.forEach((id, row) => wanted.has(id) && rows.set(id, row));
    const labels = new Map(names.map((name, label) => [name, label]));
    this.#edited.clear();
    this.#elsewhere = [];
    for (const edit of kept.edits) {
      const [id, name, from, to] = edit;
      const [row, label] = [rows.get(id), labels.get(name)];
      if (row === undefined || label === undefined) this.#elsewhere.push(edit);
      else if (this.marks(row)[label] === from) this.#mark(row, label, to);
    }
    this.unsaved = kept.unsaved && this.#edited.size > 0;
  }

  #mark(row, label, mark) {
    const marks = this.marks(row);
    this.#edited.set(row, marks.slice(0, label) + mark + marks.slice(label + 1));
  }

  #store(unsaved) {
    const { ids, names } = this.#collection;
    const edits = [...this.#elsewhere];
    for (const [row, marks] of this.#edited) {
      const given = this.#given.get(row) ?? this.#blank;
      names.forEach((name, label) => {
        if (marks[label] !== given[label]) edits.push([ids[row], name, given[label], marks[label]]);
      });
    }
    this.unsaved = unsaved;
    try {
      localStorage.setItem(this.#key, JSON.stringify({ edits, unsaved }));
      this.stored = true;
    } catch {
      this.stored = false;
    }
  }
}

/** One CSV field, escaped as escape.py and export.py do it. */
function csvCell(text) {
  const cell = text
    .replace(/\p{Surrogate}/gu, (unit) => `\\u${unit.charCodeAt(0).toString(16)}`)
    .replace(/^[=+\-@\t\r']/, "'$&");
  return /[",;\t\r\n]|^\s|\s$/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell;
}
