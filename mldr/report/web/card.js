// What a card in the grid shows of its image.

const ruler = new OffscreenCanvas(1, 1).getContext("2d");
ruler.font = `600 12px ${getComputedStyle(document.body).fontFamily}`;

/** A card's children. With `where`, the region of the label in focus, or the best one, is marked. */
function cardContent(collection, judgements, row, { width, focus, where }) {
  const labels = byStrength(collection, row, judgements.labels(row));
  const picture = new Picture(collection, row, { crop: true });
  if (where) picture.mark(focus ?? labels[0]);

  const marks = judgements.marks(row);
  const others = collection.labels(row, (flags) => flags & (TAGGED | TRUE));
  const chips = [...new Set([...labels, ...others])].map((label) => {
    const mistake = mistakeName(collection.flagsOf(row, label));
    const state = { [PRESENT]: "confirmed", [ABSENT]: "rejected" }[marks[label]] ?? mistake ?? "";
    const urgency = 2 * (label === focus) + (state === mistake);
    return { label, name: collection.names[label], state, urgency };
  });
  chips.sort((a, b) => b.urgency - a.urgency);

  const id = collection.ids[row];
  return [
    picture.element,
    make("div.chips", {}, ...fitChips(chips, width - 16)),
    make("div.file", { title: id }, make("bdi", {}, id)),
    judgements.isJudged(row) ? make("span.badge", { role: "img", title: "judged" }) : "",
  ];
}

/** As many chips as fit whole, and a count of the rest. Measuring by layout would slow scrolling. */
function fitChips(chips, room) {
  if (!chips.length) return [make("span.more", {}, "no label")];
  const title = ({ name, state }) => (state ? `${name}: ${state}` : name);
  const elements = [];
  for (const [index, chip] of chips.entries()) {
    const icon = ["confirmed", "wrong"].includes(chip.state) ? 12 : 0;
    room -= ruler.measureText(chip.name).width + icon + 20;
    if (index && room < (index < chips.length - 1 ? 16 : -4)) {
      const rest = chips.slice(index);
      const about = { role: "img", title: rest.map(title).join(", ") };
      return [...elements, make("span.more", about, `+${rest.length}`)];
    }
    const about = { "--hue": hue(chip.label), role: "img", title: title(chip) };
    elements.push(make(`span.chip.${chip.state}`, about, chip.name));
  }
  return elements;
}

function byStrength(collection, row, labels) {
  return labels.sort((a, b) => collection.strength(row, b) - collection.strength(row, a));
}
