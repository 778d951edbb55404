// The pickers and the figures. Every statistic was computed beforehand; this only selects what to show.

const report = JSON.parse(document.getElementById("report").textContent);

function unpack({ length, columns }) {
  const rows = Array.from({ length }, () => ({}));
  for (const [name, column] of Object.entries(columns)) {
    const values = column.codes ? column.codes.map((code) => column.levels[code]) : column;
    values.forEach((value, i) => { rows[i][name] = value; });
  }
  return rows;
}

const datasets = Object.fromEntries(Object.entries(report.datasets).map(([name, data]) => [name, unpack(data)]));
const ticked = report.conditions.map(() => true);
const wanted = report.filters.map(() => new Set());  // an empty set lets every value through
let metric = report.metrics[0];
let shown = [];
const ERRORS_ONLY = 1;  // Vega warns of an empty scale whenever a metric does not apply to a selection

const passes = (condition) => report.filters.every(([, values], i) => !wanted[i].size || wanted[i].has(values[condition]));
const view = {
  all: (name) => datasets[name],
  rows: (name) => datasets[name].filter((row) => shown[row._condition] !== false && shown[row._other_condition] !== false),
  fill: (text) => !metric ? text : text
    .replaceAll(report.placeholders.metric, metric.name)
    .replaceAll(report.placeholders.domain, JSON.stringify(metric.domain)),
};

function figureBlock(root, figures) {
  let current = figures[0], embedded = null;
  const plot = element("div", { className: "plot", role: "img" });
  const caption = element("p", { className: "caption" });
  const tabs = figures.map((figure) => element("button", {
    className: "tab",
    onclick: () => { current = figure; enqueue([draw]); },
  }, figure.title));
  const save = ["png", "svg"].map((format) => element("a", {
    tabIndex: 0,
    onclick: async () => {
      const href = await embedded.view.toImageURL(format, format === "png" ? 2 : 1);
      element("a", { href, download: `${current.name}.${format}` }).click();
    },
  }, format.toUpperCase()));
  root.append(element("div", { className: "bar" }, ...tabs, element("span", { className: "save" }, "save this view:", ...save)), plot, caption);

  async function draw() {
    tabs.forEach((tab, i) => { tab.ariaPressed = figures[i] === current; });
    root.dataset.figure = current.name;
    caption.textContent = plot.ariaLabel = view.fill(current.caption);
    const spec = JSON.parse(view.fill(current.spec));
    // Copies, because Vega writes into the rows it is given.
    spec.datasets = Object.fromEntries(current.sources.map((name) => [name, view.rows(name).map((row) => ({ ...row }))]));
    embedded?.finalize();
    if (Object.values(spec.datasets).every((rows) => !rows.length) && current.sources.length) {
      plot.replaceChildren("Nothing to draw for this selection.");
      return;
    }
    plot.style.minHeight = `${plot.offsetHeight}px`;  // or the page would jump while the plot is empty
    embedded = await vegaEmbed(plot, spec, { actions: false, renderer: "canvas", logLevel: ERRORS_ONLY });
    plot.style.minHeight = "";
  }
  return draw;
}

// Draws one block at a time, so that the pickers stay responsive. The body is marked ready when none is left.
const waiting = new Set();
let drawing = false;
async function enqueue(draws) {
  draws.forEach((draw) => waiting.add(draw));
  document.body.dataset.ready = false;
  if (drawing) return;
  drawing = true;
  for (const draw of waiting) {
    waiting.delete(draw);
    try { await draw(); } catch (error) { console.error(error); }
    await new Promise((resolve) => setTimeout(resolve));
  }
  drawing = false;
  document.body.dataset.ready = true;
}

function metricPicker() {
  if (report.metrics.length < 2) return [];
  const meaning = element("p", {}, metric.meaning);
  const select = element("select", { id: "metric", ariaLabel: "Metric" }, ...report.metrics.map(({ name }) => element("option", {}, name)));
  select.onchange = () => {
    metric = report.metrics[select.selectedIndex];
    meaning.textContent = metric.meaning;
    refresh();
  };
  return [element("h3", {}, "Metric"), select, meaning];
}

function filterPicker([name, values], i) {
  const chips = [...new Set(values)].map((value) => {
    const chip = element("button", { ariaPressed: false }, value);
    chip.onclick = () => {
      if (!wanted[i].delete(value)) wanted[i].add(value);
      chip.ariaPressed = wanted[i].has(value);
      refresh();
    };
    return chip;
  });
  return element("fieldset", { name }, element("legend", {}, name), ...chips);
}

const tally = element("p", { id: "tally" });
const boxes = report.conditions.map((label, condition) => element("label", {}, element("input", {
  type: "checkbox",
  onchange: (event) => { ticked[condition] = event.target.checked; refresh(); },
}), label));

function conditionPicker() {
  if (report.conditions.length < 2) return [];
  const tick = (text, state) => element("button", { onclick: () => { ticked.fill(state); refresh(); } }, text);
  const list = element("div", { id: "condition-list" });
  boxes.forEach((box) => list.append(box));
  return [
    element("h3", {}, "Conditions"), tally, ...report.filters.map(filterPicker),
    element("details", {}, element("summary", {}, "Pick one by one"), tick("all", true), tick("none", false), list),
  ];
}

const blocks = report.blocks.map((block, i) => {
  const root = document.getElementById(`block-${i}`);
  return block.table ? tableBlock(root, block.table, view) : figureBlock(root, block.figures);
});

function refresh() {
  shown = ticked.map((tick, condition) => tick && passes(condition));
  boxes.forEach((box, condition) => {
    box.hidden = !passes(condition);
    box.firstChild.checked = ticked[condition];
  });
  tally.textContent = `${count(shown.filter(Boolean).length)} of ${count(shown.length)} shown.`
    + (report.filters.length ? " Click values to narrow." : "");
  enqueue(blocks);
}

document.getElementById("pickers").append(...metricPicker(), ...conditionPicker());
refresh();
