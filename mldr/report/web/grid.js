// The scrolling grid. Only the cards in sight exist, so its cost does not grow with the collection.

const CARD = { width: 184, gap: 14, caption: 56 }; // the least width, and the height below the frame
const TALLEST = 15_000_000; // browsers cap an element's height; a longer list scrolls faster

class Grid {
  #scroller = byId("grid");
  #canvas = this.#scroller.firstElementChild;
  #cards = new Map(); // position in the list → element
  #rows = [];
  #hasPictures;
  #makeCard;
  #onSelect;
  #columns = 1;
  #width = 0;
  #step = 1; // from one line of cards to the next
  #speed = 1; // pixels of the list to a pixel of scrolling
  position = 0;

  /** `makeCard(row, width)` gives a card's children. */
  constructor({ hasPictures, makeCard, onSelect }) {
    this.#hasPictures = hasPictures;
    this.#makeCard = makeCard;
    this.#onSelect = onSelect;
    this.#scroller.addEventListener("scroll", () => this.#draw(), { passive: true });
    new ResizeObserver(() => this.#layOut()).observe(this.#scroller);
  }

  /** The selected image, or undefined if there is none. */
  get row() {
    return this.#rows[this.position];
  }

  show(rows) {
    this.#rows = rows;
    this.position = 0;
    this.#scroller.scrollTop = 0;
    this.#layOut();
    this.#onSelect();
  }

  /** Make an image's card again, or with no argument all of them. */
  refresh(row) {
    this.#discard((position) => row === undefined || this.#rows[position] === row);
    this.#draw();
  }

  select(position) {
    this.position = clamp(position, 0, this.#rows.length - 1);
    const top = Math.floor(this.position / this.#columns) * this.#step;
    const bottom = top + this.#step + CARD.gap - this.#scroller.clientHeight;
    const offset = this.#scroller.scrollTop * this.#speed;
    if (offset > top || offset < bottom) {
      this.#scroller.scrollTop = Math.min(top, Math.max(offset, bottom)) / this.#speed;
    }
    this.#draw();
    this.#onSelect();
  }

  /** How far a key moves the selection, or undefined for another key. */
  distance(key) {
    const line = this.#columns;
    const page = line * Math.max(1, Math.floor(this.#scroller.clientHeight / this.#step));
    const sideways = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity };
    return { ...sideways, ArrowUp: -line, ArrowDown: line, PageUp: -page, PageDown: page }[key];
  }

  #layOut() {
    const { clientWidth, clientHeight } = this.#scroller;
    if (!clientWidth) return;
    const room = clientWidth - CARD.gap;
    const firstInSight = ((this.#scroller.scrollTop * this.#speed) / this.#step) * this.#columns;
    this.#columns = Math.max(1, Math.floor(room / (CARD.width + CARD.gap)));
    this.#width = Math.floor(room / this.#columns - CARD.gap);
    const frame = this.#hasPictures ? Math.round(this.#width / FRAME_RATIO) : 0;
    this.#step = frame + CARD.caption + CARD.gap;
    const height = Math.ceil(this.#rows.length / this.#columns) * this.#step + CARD.gap;
    this.#speed = height > TALLEST ? (height - clientHeight) / (TALLEST - clientHeight) : 1;
    this.#canvas.style.cssText = `height: ${Math.min(height, TALLEST)}px;
      --card-width: ${this.#width}px; --card-height: ${this.#step - CARD.gap}px`;
    this.#scroller.scrollTop = ((firstInSight / this.#columns) * this.#step) / this.#speed;
    this.refresh();
  }

  #draw() {
    const { scrollTop, clientHeight } = this.#scroller;
    const offset = scrollTop * this.#speed;
    const first = Math.max(0, Math.floor(offset / this.#step) - 1) * this.#columns;
    const lines = Math.ceil((offset + clientHeight) / this.#step) + 1;
    const end = Math.min(this.#rows.length, lines * this.#columns);
    this.#discard((position) => position < first || position >= end);
    for (let position = first; position < end; position++) {
      const card = this.#cards.get(position) ?? this.#add(position);
      const top = Math.floor(position / this.#columns) * this.#step - offset + scrollTop;
      card.style.left = `${CARD.gap + (position % this.#columns) * (this.#width + CARD.gap)}px`;
      card.style.top = `${CARD.gap + top}px`;
      const selected = String(position === this.position);
      if (card.getAttribute("aria-selected") !== selected)
        card.setAttribute("aria-selected", selected);
    }
    this.#scroller.setAttribute("aria-activedescendant", this.#cards.get(this.position)?.id ?? "");
  }

  #add(position) {
    const place = { "aria-posinset": position + 1, "aria-setsize": this.#rows.length };
    const onclick = () => this.select(position);
    const card = make("div.card", { id: `card-${position}`, role: "option", ...place, onclick });
    card.append(...this.#makeCard(this.#rows[position], this.#width));
    const following = Math.min(...[...this.#cards.keys()].filter((other) => other > position));
    this.#canvas.insertBefore(card, this.#cards.get(following) ?? null);
    this.#cards.set(position, card);
    return card;
  }

  #discard(test) {
    for (const [position, card] of this.#cards) {
      if (!test(position)) continue;
      card.remove();
      this.#cards.delete(position);
    }
  }
}
