// An image in a 4:3 frame, with the outline of the region where a label was found.

const FRAME_RATIO = 4 / 3;

class Picture {
  #collection;
  #row;
  #box = make("div.picture");

  /** With `crop`, an image of nearly the frame's shape fills it, and loses a sliver. */
  constructor(collection, row, { crop }) {
    this.#collection = collection;
    this.#row = row;
    this.element = make("div.frame");
    const source = collection.thumbnail(row);
    if (!source) {
      this.element.classList.add("blank");
      return;
    }
    const onload = () => {
      const ratio = image.naturalWidth / image.naturalHeight / FRAME_RATIO;
      const fills = crop && ratio > 0.85 && ratio < 1.2;
      const width = (fills ? Math.max : Math.min)(1, ratio);
      this.#box.style.cssText = `width: ${100 * width}%; height: ${(100 * width) / ratio}%`;
    };
    const onerror = () => this.element.classList.add("blank");
    const image = make("img", { src: source, alt: "", decoding: "async", onload, onerror });
    this.#box.append(image);
    this.element.append(this.#box);
  }

  /** Lay the photo itself over the thumbnail, if it is still where it was. */
  sharpen() {
    const source = this.#collection.photo(this.#row);
    if (!source) return;
    const image = make("img", { src: source, alt: "", decoding: "async" });
    image.onload = () => this.#box.firstChild.after(image);
  }

  /** Outline a label's region, or with undefined none. Returns whether there was one. */
  mark(label) {
    this.#box.querySelector("svg")?.remove();
    const inside = this.#collection.region(this.#row, label);
    if (inside) this.#box.append(outlineOf(inside, this.#collection.grid));
    return Boolean(inside);
  }
}
