// Putting the parts together: the toolbar, the actions and the keyboard.

const collection = await Collection.load(byId("data").textContent);
byId("data").remove();
const judgements = new Judgements(collection);
const shown = new Shown(collection, judgements);
shown.update();

const inspector = new Inspector(collection, judgements, judge);
const sidebar = new Sidebar(collection.names, shown, toggleLabel);
const grid = new Grid({
  hasPictures: collection.thumbnails.length > 0,
  makeCard(row, width) {
    const look = { width, focus: shown.focus, where: isPressed("where") };
    return cardContent(collection, judgements, row, look);
  },
  onSelect: () => inspector.show(grid.row, shown.focus),
});

function showFiltered() {
  const pill = ([label, wanted]) =>
    make(
      wanted ? "button.chip" : "button.chip.rejected",
      {
        "--hue": hue(label),
        "aria-label": `Lift the filter ${wanted ? "with" : "without"} ${collection.names[label]}`,
        "data-key": label,
        onclick: () => toggleLabel(label, wanted),
      },
      collection.names[label],
    );
  refill(byId("filters"), [...shown.wanted].map(pill));
  byId("count").textContent = counted(shown.rows.length, "image");
  byId("subset").value = shown.subset;
  byId("find-file").value = shown.text;
  byId("reset").hidden = !shown.isFiltered;
  byId("nothing").hidden = shown.rows.length > 0;
  sidebar.refresh();
  grid.show(shown.rows);
}

function filter(changes = {}) {
  Object.assign(shown, changes).update();
  showFiltered();
}

function toggleLabel(label, wanted) {
  shown.toggle(label, wanted);
  filter();
}

function showView(view) {
  for (const name of ["images", "statistics"]) {
    byId(name).hidden = name !== view;
    byId(`to-${name}`).setAttribute("aria-pressed", name === view);
  }
  const content =
    view === "statistics" ? statisticsContent(collection, judgements, openImages) : [];
  byId("statistics").replaceChildren(...content);
  if (view === "images") byId("grid").focus();
}

function openImages(wanted, subset) {
  showView("images");
  shown.reset(wanted, subset);
  filter();
}

function showProgress() {
  const judged = judgements.rows().length;
  const state = judgements.unsaved ? ", not saved" : "";
  byId("progress").textContent = judged ? `${counted(judged, "image")} judged${state}` : "";
  byId("progress").classList.toggle("unsaved", judgements.unsaved);
  byId("save").disabled = !judged;
  byId("undo").disabled = !judgements.canUndo;
}

/** Bring every part up to date with an image's judgements, or with no argument everyone's. */
function showJudged(row) {
  grid.refresh(row);
  inspector.refresh();
  sidebar.refresh();
  showProgress();
}

function judge(changes) {
  if (grid.row === undefined) return;
  judgements.judge(grid.row, changes);
  showJudged(grid.row);
  if (!judgements.stored) say("This browser will not keep your work: save before you leave.");
}

function judgeAndMoveOn(changes) {
  judge(changes);
  grid.select(grid.position + 1);
}

const hasLabel = (label) => grid.row !== undefined && judgements.labels(grid.row).includes(label);

function flip(label) {
  if (label !== undefined) judge([[label, hasLabel(label) ? ABSENT : PRESENT]]);
}

function judgeFocus(mark) {
  if (shown.focus === undefined) say("Filter on a label first: Y and N judge that label.");
  else judgeAndMoveOn([[shown.focus, mark]]);
}

const CLICKS = {
  "to-images": () => showView("images"),
  "to-statistics": () => showView("statistics"),
  "open-help": () => byId("help").showModal(),
  skip: () => showView("images"),
  reset: () => openImages([], "all"),
  accept: () => judgeAndMoveOn(inspector.labels.map((l) => [l, hasLabel(l) ? PRESENT : ABSENT])),
  forget: () => judge(collection.names.map((_, label) => [label, UNKNOWN])),
  undo() {
    const row = judgements.undo();
    if (shown.rows.includes(row)) grid.select(shown.rows.indexOf(row));
    showJudged(row);
    if (byId("images").hidden) showView("statistics");
  },
  save() {
    judgements.save();
    showProgress();
    say("Downloaded corrections.csv. Tag again with --examples corrections.csv.");
  },
  where() {
    byId("where").setAttribute("aria-pressed", !isPressed("where"));
    grid.refresh();
    inspector.refresh();
  },
};

const click = (id) => () => byId(id).click();
const KEYS = { s: click("save"), z: click("undo"), "?": click("open-help") };
const IMAGE_KEYS = {
  y: () => judgeFocus(PRESENT),
  n: () => judgeFocus(ABSENT),
  w: click("where"),
  a: () => byId("add-label").focus(),
  "/": () => byId("find-label").focus(),
  Enter: click("accept"),
  Delete: click("forget"),
  Backspace: click("forget"),
};

/** What a key press does, or undefined to leave it to the browser. */
function actionFor(event) {
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  if (byId("help").open || event.altKey) return undefined;
  if (key === "Escape") return () => showView("images");
  if (event.target.matches("input, select")) return undefined;
  if (event.ctrlKey || event.metaKey || byId("images").hidden) return KEYS[key];
  if (key === "Enter" && event.target.matches("button")) return undefined;
  if (/^[1-9]$/.test(key)) return () => flip(inspector.labels[key - 1]);
  const distance = grid.distance(key);
  if (distance === undefined) return KEYS[key] ?? IMAGE_KEYS[key];
  return () => {
    byId("grid").focus();
    grid.select(grid.position + distance);
  };
}

addEventListener("keydown", (event) => {
  const action = event.key && actionFor(event);
  if (!action) return;
  event.preventDefault();
  action();
});
addEventListener("storage", () => {
  if (!judgements.stored) return;
  judgements.restore(); // the same page may be open in another tab
  showJudged();
});
addEventListener("beforeunload", (event) => {
  if (judgements.unsaved && !judgements.stored) event.preventDefault();
});

for (const [id, action] of Object.entries(CLICKS)) byId(id).onclick = action;
for (const [value, { title, mistaken }] of Object.entries(SUBSETS)) {
  if (collection.hasTruth || !mistaken) byId("subset").append(new Option(title, value));
}
for (const [value, title] of Object.entries(ORDERS)) byId("order").append(new Option(title, value));
byId("subset").onchange = ({ target }) => filter({ subset: target.value });
byId("order").onchange = ({ target }) => filter({ order: target.value });
byId("find-file").oninput = ({ target }) => filter({ text: target.value });
byId("where").hidden = !collection.grid;
byId("summary").textContent =
  `${counted(collection.ids.length, "image")} · ${counted(collection.names.length, "label")}`;
document.body.classList.toggle("without-pictures", !collection.thumbnails.length);

showFiltered();
showProgress();
document.body.removeAttribute("aria-busy");
byId("grid").focus();
