// The selected image, large, with its labels to confirm or reject.

class Inspector {
  #collection;
  #judgements;
  #judge;
  #row;
  #picture;
  #focus;
  #sharpening;
  labels = []; // those listed, in order

  /** `judge` takes [label, mark] pairs for the image that is shown. */
  constructor(collection, judgements, judge) {
    this.#collection = collection;
    this.#judgements = judgements;
    this.#judge = judge;
    byId("label-names").append(...collection.names.map((name) => make("option", { value: name })));
    byId("add-form").onsubmit = (event) => {
      event.preventDefault();
      this.#add(byId("add-label"));
    };
    byId("verdicts").onmouseleave = () => this.#markDefault();
  }

  show(row, focus) {
    const collection = this.#collection;
    byId("inspector").classList.toggle("empty", row === undefined);
    this.#row = row;
    this.#focus = focus;
    if (row === undefined) return;
    this.#picture = new Picture(collection, row, { crop: false });
    byId("preview").replaceChildren(this.#picture.element);
    byId("file-name").textContent = collection.ids[row];
    // Not while an arrow key is held down: a photo can be large.
    clearTimeout(this.#sharpening);
    this.#sharpening = setTimeout(() => this.#picture.sharpen(), 150);
    this.labels = collection.labels(row, () => true);
    // When all the labels are listed, each keeps its place and so its number key.
    if (this.labels.length < collection.names.length) byStrength(collection, row, this.labels);
    this.refresh();
  }

  refresh() {
    if (this.#row === undefined) return;
    const confirmed = this.#judgements.marked(this.#row, PRESENT);
    const focus = this.#focus === undefined ? [] : [this.#focus];
    this.labels = [...new Set([...this.labels, ...confirmed, ...focus])];
    refill(
      byId("verdicts"),
      this.labels.map((label, index) => this.#line(label, index)),
    );
    byId("add-form").hidden = this.labels.length === this.#collection.names.length;
    byId("forget").disabled = !this.#judgements.isJudged(this.#row);
    this.#markDefault();
  }

  #line(label, index) {
    const [collection, row] = [this.#collection, this.#row];
    const name = collection.names[label];
    const current = this.#judgements.marks(row)[label];
    const button = (verb, mark) =>
      make(`button.verdict.${verb.toLowerCase()}`, {
        title: verb,
        "aria-label": `${verb} ${name}`,
        "aria-pressed": current === mark,
        "data-key": `${verb}-${label}`,
        onclick: () => this.#judge([[label, current === mark ? UNKNOWN : mark]]),
      });
    const mistake = mistakeName(collection.flagsOf(row, label));
    const isOn = this.#judgements.labels(row).includes(label);
    const point = () => this.#mark(label);
    return make(
      isOn ? "li.on" : "li",
      { "--hue": hue(label), onmouseenter: point, onfocusin: point },
      index < 9 ? make("kbd", {}, String(index + 1)) : make("span"),
      make(
        "div.reading",
        {},
        make("span.name", { title: name }, name),
        make("span.unseen", {}, isOn ? "tagged" : "not tagged"),
        mistake && make(`span.mistake.${mistake}`, {}, mistake),
        make("span.score", {}, collection.score(row, label)?.toFixed(2) ?? ""),
        make("span.bar", { "--share": Math.max(0, collection.strength(row, label)) }),
      ),
      button("Confirm", PRESENT),
      button("Reject", ABSENT),
    );
  }

  #markDefault() {
    if (this.#row === undefined) return;
    const [best] = byStrength(this.#collection, this.#row, this.#judgements.labels(this.#row));
    this.#mark(isPressed("where") ? (this.#focus ?? best) : undefined);
  }

  #mark(label) {
    const hint = this.#collection.grid ? "Point at a label to see where it was found" : "";
    const isMarked = this.#picture.mark(label);
    const name = this.#collection.names[label];
    byId("caption").textContent = isMarked ? `Outlined: the best evidence for ${name}` : hint;
  }

  #add(input) {
    const { names } = this.#collection;
    const typed = input.value.trim();
    let label = names.indexOf(typed);
    if (label < 0) label = names.map(folded).indexOf(folded(typed));
    if (label < 0) return say(`“${typed}” is not one of the labels. Tag again to add a new one.`);
    input.value = "";
    this.#judge([[label, PRESENT]]);
    byId("grid").focus();
  }
}
