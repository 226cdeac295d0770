// Draw binned series, stages and events in a plot. Its SVG has a fixed view box, and is stretched.

import { $, cloneTemplate, renderList, setText } from "./dom.js";

const WIDTH = 1000;
const HEIGHT = 100;
const STAGE_COLOUR_COUNT = 6;
const MIN_LABEL_WIDTH_PX = 64;
const MAX_LEGEND_STAGES = 12;
const EVENT_TITLES = { person: "New person", restart: "Restart" };

const stageColours = new Map();

/** Return [low, high] around the finite `values`, at least `minSpan` apart. */
export function computeDomain(values, minSpan = 0, padding = 0.08) {
  const finite = values.filter((value) => value != null);
  const [low, high] = finite.length ? [Math.min(...finite), Math.max(...finite)] : [0, 1];
  const halfSpan = (0.5 + padding) * (Math.max(high - low, minSpan) || 1);
  return [(low + high) / 2 - halfSpan, (low + high) / 2 + halfSpan];
}

/** Return the value of the bin that contains `time`, or undefined. */
export const getValueAt = (bins, time) =>
  bins?.values[Math.round((time - bins.start_s) / bins.step_s)];

/** Convert [time, value] pairs to runs of SVG coordinates. A null value ends a run. */
function projectPoints(points, { start, end }, [low, high]) {
  const runs = [[]];
  for (const [time, value] of points) {
    if (value == null) {
      if (runs.at(-1).length) runs.push([]);
      continue;
    }
    const y = Math.min(Math.max((high - value) / (high - low), 0), 1);
    runs.at(-1).push([(WIDTH * (time - start)) / (end - start), HEIGHT * y]);
  }
  return runs.filter((run) => run.length);
}

const listPoints = (bins) =>
  bins?.values.map((value, k) => [bins.start_s + k * bins.step_s, value]) ?? [];
const joinPoints = (points) => points.map(([x, y]) => `${x.toFixed(1)} ${y.toFixed(1)}`).join("L");

/** `h0` makes a run of one point visible. */
export const buildPointPath = (points, range, domain) =>
  projectPoints(points, range, domain)
    .map((run) => `M${joinPoints(run)}h0`)
    .join("");

export const buildLinePath = (bins, range, domain) =>
  buildPointPath(listPoints(bins), range, domain);

/** Fill between two series that have the same gaps, or else under `upper`. */
export function buildAreaPath(upper, lower, range, domain) {
  const lowerRuns = lower && projectPoints(listPoints(lower), range, domain);
  const closeRun = (run, index) => {
    const base = lowerRuns?.[index] ?? [run[0], run.at(-1)].map(([x]) => [x, HEIGHT]);
    return `M${joinPoints([...run, ...base.reverse()])}Z`;
  };
  return projectPoints(listPoints(upper), range, domain).map(closeRun).join("");
}

/** A rectangle of the full height over each run of bins that have a value. */
export function buildFlagPath(bins, range) {
  const margin = bins ? (WIDTH * bins.step_s) / (range.end - range.start) / 2 : 0;
  return projectPoints(listPoints(bins), range, [0, 1])
    .map(
      (run) =>
        `M${run[0][0] - margin} 0H${run.at(-1)[0] + margin}V${HEIGHT}H${run[0][0] - margin}Z`,
    )
    .join("");
}

/** A dot on `curve` for each bin of `bins` that has a value. */
export function buildDotPath(bins, curve, range, domain) {
  const times = listPoints(bins).flatMap(([time, value]) => (value == null ? [] : [time]));
  const points = times.flatMap((time) => [[time, getValueAt(curve, time)], []]);
  return buildPointPath(points, range, domain);
}

/**
 * `paths` is a list of [class name, path data]. `ticks` is a list of [fraction from the bottom,
 * text]. `events` have `kind`, `time_s` and `label`.
 */
export function renderPlot(plot, range, { paths = [], ticks = [], stages = [], events = [] }) {
  if (!plot.firstElementChild) plot.append(cloneTemplate("plot"));
  const svg = $("svg", plot);
  while (svg.children.length > paths.length) svg.lastElementChild.remove();
  paths.forEach(([className, data], index) => {
    const path =
      svg.children[index] ?? svg.appendChild(document.createElementNS(svg.namespaceURI, "path"));
    if (path.getAttribute("class") !== className) path.setAttribute("class", className);
    if (path.getAttribute("d") !== data) path.setAttribute("d", data);
  });
  renderList($(".ticks", plot), "span", ticks, (node, [fraction, text]) => {
    node.style.bottom = `${100 * fraction}%`;
    setText(node.firstElementChild, text);
  });
  const getFraction = (time) => (time - range.start) / (range.end - range.start);
  renderStages(plot, stages, getFraction);
  renderEvents(plot, events, getFraction);
}

/** Name the stages' colours, since a short stage has no room for its label. */
export function renderStageLegend(legend, stages) {
  const labels = [...new Set(stages.map(({ label }) => label))].slice(-MAX_LEGEND_STAGES);
  renderList(legend, "text", labels, (node, label) => {
    node.className = `key stage-key stage-${getStageColour(label)}`;
    setText(node, label);
  });
}

/** Return the narrowest fraction of `plot` that gets a label. */
const getMinLabelFraction = (plot) =>
  plot.classList.contains("labelled") ? MIN_LABEL_WIDTH_PX / (plot.clientWidth || 1) : Infinity;

function getStageColour(label) {
  if (!stageColours.has(label)) stageColours.set(label, stageColours.size % STAGE_COLOUR_COUNT);
  return stageColours.get(label);
}

function renderStages(plot, stages, getFraction) {
  const spans = stages
    .map(({ label, start_s, end_s }) => ({
      label,
      colour: getStageColour(label),
      left: Math.max(getFraction(start_s), 0),
      right: Math.min(getFraction(end_s ?? Infinity), 1),
    }))
    .filter(({ left, right }) => right > left);
  const minFraction = getMinLabelFraction(plot);
  renderList($(".spans", plot), "span", spans, (node, { label, colour, left, right }) => {
    node.className = `stage stage-${colour}`;
    node.title = label;
    Object.assign(node.style, { left: `${100 * left}%`, width: `${100 * (right - left)}%` });
    setText(node.firstElementChild, right - left > minFraction ? label : "");
  });
}

function renderEvents(plot, events, getFraction) {
  const marks = events
    .map((event) => ({ ...event, left: getFraction(event.time_s) }))
    .filter(({ left }) => left >= -0.001 && left <= 1)
    .sort((a, b) => a.left - b.left);
  const minFraction = getMinLabelFraction(plot);
  renderList($(".marks", plot), "span", marks, (node, { kind, label, left }, index) => {
    const text = EVENT_TITLES[kind] ?? label;
    const gap = (marks[index + 1]?.left ?? 1) - left;
    const isDiscontinuity = kind in EVENT_TITLES;
    node.className = `mark ${kind}`;
    node.title = text;
    // A discontinuity is always named: to its left, if it is near the right edge.
    node.classList.toggle("flipped", isDiscontinuity && left > 0.85);
    Object.assign(node.style, { left: `${100 * left}%`, width: `${100 * gap}%` });
    const hasLabel = isDiscontinuity ? Number.isFinite(minFraction) : gap > minFraction;
    setText(node.firstElementChild, hasLabel ? text : "");
  });
}
