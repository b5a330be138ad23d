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
    const { grid } = this.#collection;
    const inside = this.#collection.region(this.#row, label);
    if (!inside) return false;
    const svg = svgElement("svg", { viewBox: `0 0 ${grid} ${grid}`, preserveAspectRatio: "none" });
    const outline = boundaries(inside, grid).map(rounded).join("");
    svg.append(
      svgElement("path", { class: "outside", d: `M0 0H${grid}V${grid}H0Z${outline}` }),
      svgElement("path", { class: "outline", d: outline }),
    );
    this.#box.append(svg);
    return true;
  }
}

function svgElement(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

/** The closed paths round the patches that are inside, each a list of [x, y] corners. */
function boundaries(inside, grid) {
  const has = (x, y) => x >= 0 && x < grid && inside[y * grid + x];
  const edges = []; // clockwise round each patch, wherever its neighbour is outside
  inside.forEach((isInside, patch) => {
    if (!isInside) return;
    const [x, y] = [patch % grid, Math.floor(patch / grid)];
    if (!has(x, y - 1)) edges.push([x, y, x + 1, y]);
    if (!has(x + 1, y)) edges.push([x + 1, y, x + 1, y + 1]);
    if (!has(x, y + 1)) edges.push([x + 1, y + 1, x, y + 1]);
    if (!has(x - 1, y)) edges.push([x, y + 1, x, y]);
  });
  const loops = [];
  while (edges.length) {
    const loop = [];
    for (let next = 0; next >= 0; ) {
      const [[x, y, toX, toY]] = edges.splice(next, 1);
      loop.push([x, y]);
      next = edges.findIndex((edge) => edge[0] === toX && edge[1] === toY);
    }
    loops.push(loop);
  }
  return loops;
}

/** An SVG path through the middles of a loop's edges, curving at its corners. */
function rounded(loop) {
  const middle = (index) => {
    const [from, to] = [loop.at(index), loop[(index + 1) % loop.length]];
    return `${(from[0] + to[0]) / 2} ${(from[1] + to[1]) / 2}`;
  };
  return `M${middle(-1)}${loop.map(([x, y], index) => `Q${x} ${y} ${middle(index)}`).join("")}Z`;
}
