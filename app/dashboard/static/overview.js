// Every wearer on one timeline, in order of name, and a list of those who need attention.

import { bindAction, sendWearerRequests } from "./controls.js";
import { $, getWearerKey, renderList, renderOptions, setText } from "./dom.js";
import { capitalize, formatCount, formatEstimateName, formatNumber } from "./format.js";
import { formatPercent, formatStatus, getSignalStyle, needsAttention } from "./format.js";
import { buildAreaPath, buildFlagPath, buildLinePath, computeDomain } from "./plot.js";
import { renderPlot, renderStageLegend } from "./plot.js";
import { renderLog } from "./study.js";
import { Timeline } from "./timeline.js";

const PIXELS_PER_BIN = 2;
const MAX_TALL_ROWS = 12;
const PROBABILITY_DOMAIN = [-0.03, 1.03];
const METRICS = {
  p: {
    getTitle: (model, label) => `Probability of ${formatEstimateName(model, label)}`,
    formatValue: ({ estimates }, model, label) =>
      formatPercent(estimates.find((x) => x.model === model && x.label === label)?.p),
  },
  eda: {
    getTitle: () => "Skin conductance, µS",
    formatValue: ({ eda }) => formatNumber(eda, 2),
    minSpan: 0.2,
  },
  heart: {
    getTitle: () => "Heart rate, bpm",
    formatValue: ({ bpm }) => formatNumber(bpm, 0),
    minSpan: 15,
  },
};

const timeline = new Timeline($("#group"), renderPlots, PIXELS_PER_BIN);
const metricSelect = $("#metric");
let selectedSeries = []; // until the operator chooses, the server does
let view = { wearers: [], daemons: [] };

metricSelect.onchange = () => {
  selectedSeries = JSON.parse(metricSelect.value);
  dispatchEvent(new Event("refresh"));
};

export function renderOverview(newView) {
  view = newView;
  $("#rows").classList.toggle("compact", view.wearers.length > MAX_TALL_ROWS);
  renderRows();
  renderFindings(view.wearers.map(({ summary }) => summary).filter(needsAttention));
  renderLog($("#overview .log"), view.log, true);
  const start = Math.min(...view.wearers.map(({ start_s }) => start_s));
  const end = Math.max(...view.wearers.map(({ end_s }) => end_s));
  timeline.update({ series: selectedSeries }, { start, end });
}

function renderRows() {
  const [metric, ...parameters] = timeline.history?.key ?? [];
  const render = (row, { summary }) => {
    row.dataset.level = summary.level;
    $("a", row).href = `#${row.key}`;
    $("a", row).title = summary.findings.map(({ reason }) => capitalize(reason)).join("\n");
    setText($(".name", row), summary.name);
    setText($(".daemon", row), view.daemons.length > 1 ? summary.daemon : "");
    setText($(".pill", row), formatStatus(summary));
    setText($(".value", row), METRICS[metric]?.formatValue(summary, ...parameters) || "–");
    renderList(
      $(".sensors", row),
      "text",
      Object.entries(summary.sensors),
      (node, [kind, level]) => {
        node.dataset.level = level;
        node.title = getSignalStyle(kind).title;
        setText(node, `${level === "trouble" ? "✕ " : ""}${kind.toUpperCase()}`);
      },
    );
  };
  renderList($("#rows"), "row", view.wearers, render, ({ summary }) => getWearerKey(summary));
}

function renderPlots() {
  const { history, range } = timeline;
  metricSelect.hidden = !history?.keys.length;
  if (!history) return;
  const [metric] = history.key;
  const describeKey = (key) => [JSON.stringify(key), METRICS[key[0]].getTitle(...key.slice(1))];
  renderOptions(metricSelect, history.keys.map(describeKey));
  if (metricSelect.value !== JSON.stringify(history.key))
    metricSelect.value = JSON.stringify(history.key);
  setText(
    $("#metric-scale"),
    metric === "p" ? "Rows run from 0 to 100%" : "Each row has its own scale",
  );
  const buildPaths = (bins) => {
    const domain =
      metric === "p"
        ? PROBABILITY_DOMAIN
        : computeDomain(bins?.values ?? [], METRICS[metric]?.minSpan);
    return [
      [`area ${metric}`, buildAreaPath(bins, null, range, domain)],
      [`line ${metric}`, buildLinePath(bins, range, domain)],
    ];
  };
  renderPlot($("#group-header .plot"), range, {
    paths: buildPaths(history.median),
    stages: history.stages,
  });
  renderStageLegend($("#group .stage-legend"), history.stages);
  renderRows();
  const rows = new Map(history.rows.map((row) => [getWearerKey(row), row]));
  for (const node of $("#rows").children) {
    const { bins, fault, stages, events } = rows.get(node.key) ?? {};
    const paths = [["fault", buildFlagPath(fault, range)], ...buildPaths(bins)];
    renderPlot($(".plot", node), range, { paths, stages, events });
  }
}

/** Wearers with the same finding share one entry. */
function renderFindings(summaries) {
  const groups = new Map();
  for (const summary of summaries) {
    for (const finding of summary.findings) {
      if (!groups.has(finding.reason)) groups.set(finding.reason, { ...finding, wearers: [] });
      groups.get(finding.reason).wearers.push(summary);
    }
  }
  $("#no-findings").hidden = groups.size > 0;
  // Entries keep their order, so that none moves from under the pointer.
  const items = $("#findings .items");
  const reasons = new Set([...[...items.children].map(({ key }) => key), ...groups.keys()]);
  const entries = [...reasons].flatMap((reason) => groups.get(reason) ?? []);
  renderList(items, "finding", entries, renderFinding, ({ reason }) => reason);
}

function renderFinding(node, { level, reason, advice, wearers }) {
  node.dataset.level = level;
  setText($(".reason", node), capitalize(reason));
  setText($(".advice", node), advice);
  const renderLink = (link, { name, daemon }) => {
    link.href = `#${link.key}`;
    setText(link, view.daemons.length > 1 ? `${name} (${daemon})` : name);
  };
  renderList($(".names", node), "link", wearers, renderLink, getWearerKey);
  const button = $("button", node);
  const description = wearers.length > 1 ? formatCount(wearers.length, "wearer") : wearers[0].name;
  button.hidden = level !== "stale";
  setText(button, wearers.length > 1 ? `Dismiss these ${wearers.length}` : "Dismiss");
  bindAction(button, () => sendWearerRequests(wearers, "dismiss", {}, `Dismissed ${description}.`));
}
