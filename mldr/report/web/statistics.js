// The whole collection in figures: counts, co-occurrence, and mistakes when there is a truth.

const MATRIX_LABELS = 12;
const COMMONEST_SETS = 8;

/** The statistics view. `open(wanted, subset)` shows the images behind a figure. */
function statisticsContent(collection, judgements, open) {
  const sets = collection.ids.map((_, row) => judgements.labels(row));
  const counts = new Uint32Array(collection.names.length);
  for (const labels of sets) for (const label of labels) counts[label]++;
  const ranked = [...counts.keys()].sort((a, b) => counts[b] - counts[a]);
  const tallies = collection.hasTruth ? tallyMistakes(collection) : null;
  const { names } = collection;
  const panel = (kind, title, note, content) =>
    make(`section.panel.${kind}`, {}, make("h2", {}, title), make("p.note", {}, note), content);
  return [
    headlines(sets, counts, tallies),
    panel(
      "counts",
      "Labels",
      tallies ? "Mistakes are the model's, against the truth file." : "Images with each label.",
      labelTable(names, ranked, counts, tallies, open),
    ),
    panel(
      "together",
      names.length > MATRIX_LABELS ? "The commonest labels together" : "Found together",
      "Images with both labels. A stronger colour is a larger share of the row's label.",
      matrix(names, ranked.slice(0, MATRIX_LABELS), sets, open),
    ),
    panel("sets", "Commonest sets", "Images with just these labels.", commonestSets(names, sets)),
  ];
}

/** For each label, and last for all of them: the tags that are right, wrong and missed. */
function tallyMistakes({ names, columns, flags }) {
  const tallies = Array.from({ length: names.length + 1 }, () => ({
    right: 0,
    wrong: 0,
    missed: 0,
  }));
  const outcomes = { [TAGGED | TRUE]: "right", [TAGGED | FALSE]: "wrong", [TRUE]: "missed" };
  flags.forEach((flag, entry) => {
    const outcome = outcomes[flag];
    if (!outcome) return;
    tallies[columns[entry]][outcome]++;
    tallies[names.length][outcome]++;
  });
  return tallies;
}

function accuracy({ right, wrong, missed }, digits) {
  const ratio = (part, rest) => (part + rest ? (part / (part + rest)).toFixed(digits) : "–");
  return [ratio(right, wrong), ratio(right, missed), ratio(2 * right, wrong + missed)];
}

function headlines(sets, counts, tallies) {
  const tags = counts.reduce((sum, count) => sum + count, 0);
  const figures = [
    ["Images", figure(sets.length)],
    ["Labels an image", (tags / Math.max(1, sets.length)).toFixed(2)],
    ["With no label", figure(sets.filter((labels) => !labels.length).length)],
  ];
  if (tallies) {
    const [precision, recall, f1] = accuracy(tallies.at(-1), 3);
    figures.push(["Precision", precision], ["Recall", recall], ["Micro-F1", f1]);
  }
  const tile = ([name, value]) =>
    make("div.panel", {}, make("dt", {}, name), make("dd", {}, value));
  return make("dl.headlines", {}, ...figures.map(tile));
}

function table(header, lines) {
  const head = make("tr", {}, ...header.map((text) => make("th", { scope: "col" }, text)));
  const content = make("table", {}, make("thead", {}, head), make("tbody", {}, ...lines));
  return make("div.scrolls", {}, content);
}

function rowHeading(names, label) {
  return make("th", { scope: "row", title: names[label] }, dot(label), names[label]);
}

function countButton(count, title, onclick, attributes = {}) {
  const content = count ? make("button.link", { title, onclick }, figure(count)) : "0";
  return make(count ? "td" : "td.zero", attributes, content);
}

function labelTable(names, ranked, counts, tallies, open) {
  const line = (label) => {
    const link = (count, subset) =>
      countButton(count, "Show these images", () => open([[label, true]], subset));
    const share = counts[label] / Math.max(1, counts[ranked[0]]);
    const bar = make("td.wide", {}, make("span.bar", { "--share": share, "--hue": hue(label) }));
    const cells = [rowHeading(names, label), bar, link(counts[label], "all")];
    if (tallies) {
      cells.push(link(tallies[label].wrong, "wrong"), link(tallies[label].missed, "missed"));
      cells.push(...accuracy(tallies[label], 2).map((value) => make("td", {}, value)));
    }
    return make("tr", {}, ...cells);
  };
  const withTruth = tallies ? ["Wrong", "Missed", "Precision", "Recall", "F1"] : [];
  return table(
    ["Label", make("span.unseen", {}, "Share"), "Images", ...withTruth],
    ranked.map(line),
  );
}

function matrix(names, labels, sets, open) {
  const place = new Map(labels.map((label, index) => [label, index]));
  const both = labels.map(() => new Uint32Array(labels.length));
  for (const set of sets) {
    const places = set.filter((label) => place.has(label)).map((label) => place.get(label));
    for (const i of places) for (const j of places) both[i][j]++;
  }
  const cell = (i, j) => {
    if (i === j) return make("td.same", {}, figure(both[i][i]));
    const share = both[i][j] / Math.max(1, both[i][i]);
    const [first, second] = [labels[i], labels[j]];
    const title = `${Math.round(100 * share)}% of ${names[first]} also has ${names[second]}`;
    const onclick = () =>
      open(
        [
          [second, true],
          [first, true],
        ],
        "all",
      );
    return countButton(both[i][j], title, onclick, { "--share": share });
  };
  const line = (label, i) =>
    make("tr", {}, rowHeading(names, label), ...labels.map((_, j) => cell(i, j)));
  const header = labels.map((label) => make("span", { title: names[label] }, names[label]));
  const element = table([make("span.unseen", {}, "Label"), ...header], labels.map(line));
  element.classList.toggle("crowded", labels.length > 6);
  return element;
}

function commonestSets(names, sets) {
  const counts = new Map();
  for (const set of sets) {
    const key = set.sort((a, b) => a - b).join();
    if (key) counts.set(key, (counts.get(key) ?? 0) + 1);
  }
  const commonest = [...counts].sort((a, b) => b[1] - a[1]).slice(0, COMMONEST_SETS);
  const chip = (label) => make("span.chip", { "--hue": hue(label) }, names[label]);
  const line = ([key, count]) =>
    make(
      "tr",
      {},
      make("th", { scope: "row" }, make("div.chips", {}, ...key.split(",").map(Number).map(chip))),
      make("td.wide", {}, make("span.bar", { "--share": count / commonest[0][1] })),
      make("td", {}, figure(count)),
    );
  return table(["Set", make("span.unseen", {}, "Share"), "Images"], commonest.map(line));
}
