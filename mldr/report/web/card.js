// What a card in the grid shows of its image.

const MOST_CHIPS = 3;

/** A card's children. With `where`, the region of the label in focus, or the best one, is marked. */
function cardContent(collection, judgements, row, { focus, where }) {
  const labels = byStrength(collection, row, judgements.labels(row));
  const picture = new Picture(collection, row, { crop: true });
  if (where) picture.mark(focus ?? labels[0]);

  const marks = judgements.marks(row);
  const chip = (label) => {
    const flags = collection.flagsOf(row, label);
    let state = isWrong(flags) ? "wrong" : isMissed(flags) ? "missed" : "";
    if (marks[label] !== UNKNOWN) state = marks[label] === PRESENT ? "confirmed" : "rejected";
    const name = collection.names[label];
    const title = state ? `${name}: ${state}` : name;
    return make(`span.chip.${state}`, { "--hue": hue(label), role: "img", title }, name);
  };
  const others = collection.labels(row, (flags) => flags & (TAGGED | TRUE));
  const all = [...new Set([...labels, ...others])];
  all.sort((a, b) => (b === focus) - (a === focus));
  const chips = all.slice(0, MOST_CHIPS).map(chip);
  if (all.length > MOST_CHIPS) chips.push(make("span.more", {}, `+${all.length - MOST_CHIPS}`));
  if (!all.length) chips.push(make("span.more", {}, "no label"));

  const id = collection.ids[row];
  const judged = judgements.isJudged(row) ? make("span.badge", { role: "img", title: "judged" }) : "";
  return [
    picture.element,
    make("div.chips", {}, ...chips),
    make("div.file", { title: id }, make("bdi", {}, id)),
    judged,
  ];
}

function byStrength(collection, row, labels) {
  return labels.sort((a, b) => collection.strength(row, b) - collection.strength(row, a));
}
