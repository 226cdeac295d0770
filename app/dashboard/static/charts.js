// One wearer's history, as charts that share a timeline.

import { $, renderList, setText } from "./dom.js";
import { formatClock, formatEstimateName, formatNumber, formatPercent } from "./format.js";
import { buildAreaPath, buildDotPath, buildFlagPath, buildLinePath } from "./plot.js";
import { computeDomain, getValueAt, renderPlot, renderStageLegend } from "./plot.js";
import { Timeline } from "./timeline.js";

const LABEL_COLOUR_COUNT = 4;
const SIMPLE_CHARTS = [
  { name: "heart", title: "Heart rate", unit: "bpm", digits: 0, minSpan: 15 },
  { name: "activity", title: "Movement", unit: "g", digits: 2, minSpan: 0.1 },
  { name: "temp", title: "Skin temperature", unit: "°C", digits: 1, minSpan: 1 },
];

const timeline = new Timeline($("#history"), renderCharts, 1);
timeline.onCursorMove = renderCursor;

export function updateHistory({ summary, start_s, end_s }, personStart) {
  const query = { daemon: summary.daemon, wearer: summary.name };
  timeline.update(query, { start: start_s, end: end_s, personStart });
}

function renderCharts() {
  const { history, range } = timeline;
  const { series = [], stages = [], events = [], stimuli = [] } = history ?? {};
  const binsByKey = new Map(series.map(({ key, bins }) => [JSON.stringify(key), bins]));
  const getBins = (...key) => binsByKey.get(JSON.stringify(key));
  const probabilityKeys = series.map(({ key }) => key).filter(([name]) => name === "p");
  const models = [...new Set(probabilityKeys.map(([, model]) => model))].sort();
  const charts = [
    ...models.map((model) => {
      const labels = probabilityKeys.filter((key) => key[1] === model).map((key) => key[2]);
      return buildModelChart(model, labels, getBins, range);
    }),
    (getBins("eda") || getBins("rejected_eda")) && buildEdaChart(getBins, range),
    ...SIMPLE_CHARTS.map((style) => getBins(style.name) && buildSimpleChart(style, getBins, range)),
  ].filter(Boolean);
  const marks = [...events, ...stimuli.map((stimulus) => ({ ...stimulus, kind: "stimulus" }))];
  const faultPath = ["fault", buildFlagPath(getBins("fault"), range)];
  renderPlot($("#stage-strip"), range, { stages, events: marks });
  renderStageLegend($("#history .stage-legend"), stages);
  const render = (node, chart) => {
    node.chart = chart;
    node.dataset.name = chart.name;
    setText($("h3", node), chart.title);
    renderList($(".keys", node), "text", chart.keys ?? [], (key, [className, text]) => {
      key.className = `key ${className}`;
      setText(key, text);
    });
    const paths = [faultPath, ...chart.paths];
    renderPlot($(".plot", node), range, { paths, ticks: chart.ticks, stages, events: marks });
  };
  renderList($("#charts"), "chart", charts, render, ({ name }) => name);
  renderCursor();
}

function renderCursor() {
  const { cursorS, range } = timeline;
  const fraction = cursorS === null ? -1 : (cursorS - range.start) / (range.end - range.start);
  $("#charts").style.setProperty("--cursor", `${100 * fraction}%`);
  for (const node of $("#charts").children) {
    const value = cursorS !== null && node.chart.formatValueAt(cursorS);
    setText($("output", node), value ? `${value} at ${formatClock(cursorS)}` : "");
  }
}

function buildModelChart(model, labels, getBins, range) {
  const domain = [-0.04, 1.04];
  const getClass = (index) => (labels.length > 1 ? `label-${index % LABEL_COLOUR_COUNT}` : "p");
  const buildPaths = (label, index) => {
    const [p, low, high] = ["p", "low", "high"].map((name) => getBins(name, model, label));
    return [
      [`area ${getClass(index)}`, buildAreaPath(high, low, range, domain)],
      [`line ${getClass(index)}`, buildLinePath(p, range, domain)],
    ];
  };
  return {
    name: `model ${model}`,
    title: `Probability of ${formatEstimateName(model, labels.length > 1 ? null : labels[0])}`,
    keys: labels.length > 1 ? labels.map((label, index) => [getClass(index), label]) : [],
    paths: labels.flatMap(buildPaths),
    ticks: [0, 0.5, 1].map((p) => [(p - domain[0]) / (domain[1] - domain[0]), formatPercent(p)]),
    formatValueAt: (time) =>
      labels
        .map((label) => formatPercent(getValueAt(getBins("p", model, label), time)))
        .filter(Boolean)
        .join(", "),
  };
}

function buildEdaChart(getBins, range) {
  const [eda, low, high, rejected] = ["eda", "eda_min", "eda_max", "rejected_eda"].map((x) =>
    getBins(x),
  );
  // A detached sensor's values would flatten the rest, so they set the scale only when alone.
  const values = [...(low?.values ?? []), ...(high?.values ?? [])].filter((x) => x != null);
  const domain = computeDomain(values.length ? values : (rejected?.values ?? []), 0.2);
  return {
    name: "eda",
    title: "Skin conductance, µS",
    keys: [["tonic", "Slow level"]],
    paths: [
      ["motion", buildFlagPath(getBins("motion"), range)],
      ["line rejected", buildLinePath(rejected, range, domain)],
      ["line tonic", buildLinePath(getBins("tonic"), range, domain)],
      ["area eda", buildAreaPath(high, low, range, domain)],
      ["line eda", buildLinePath(eda, range, domain)],
      ["response", buildDotPath(getBins("scr"), eda, range, domain)],
    ],
    ticks: buildTicks(domain),
    formatValueAt: (time) => formatNumber(getValueAt(eda, time), 2, "µS"),
  };
}

function buildSimpleChart({ name, title, unit, digits, minSpan }, getBins, range) {
  const bins = getBins(name);
  const domain = computeDomain(bins.values, minSpan);
  return {
    name,
    title: `${title}, ${unit}`,
    paths: [[`line ${name}`, buildLinePath(bins, range, domain)]],
    ticks: buildTicks(domain),
    formatValueAt: (time) => formatNumber(getValueAt(bins, time), digits, unit),
  };
}

/** Return up to four round values, as [fraction from the bottom, text]. */
function buildTicks([low, high]) {
  const minStep = (high - low) / 4;
  const magnitude = 10 ** Math.floor(Math.log10(minStep));
  const step = magnitude * [1, 2, 5, 10].find((factor) => factor * magnitude >= minStep);
  return [0, 1, 2, 3]
    .map((index) => (Math.ceil(low / step) + index) * step)
    .filter((value) => value <= high && value >= 0)
    .map((value) => [(value - low) / (high - low), `${Number(value.toPrecision(6))}`]);
}
