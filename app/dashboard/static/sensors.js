// The sensor check: each signal's live trace and present contact, and a head map for EEG.

import { $, renderList, setText } from "./dom.js";
import { capitalize, formatNumber, getSignalStyle } from "./format.js";
import { buildPointPath, computeDomain } from "./plot.js";

const CONTACT_TEXTS = { ok: "Good", trouble: "Check", waiting: "Unclear", stale: "No signal" };
// Rows of the 10-10 system, in steps of 10% from the vertex towards the nose.
const ELECTRODE_ROWS = {
  Fp: 4,
  AF: 3,
  F: 2,
  FC: 1,
  FT: 1,
  C: 0,
  T: 0,
  CP: -1,
  TP: -1,
  P: -2,
  PO: -3,
  O: -4,
  I: -5,
};
const RING_RADIUS = 84; // of the circle through Fpz, T7 and Oz
const MAX_LARGE_ELECTRODES = 24;

export function renderSensors(summary, detail) {
  const render = (card, sensor) => renderSensor(card, sensor, summary.sensors[sensor.kind], detail);
  renderList($("#sensors"), "sensor", detail.sensors, render, ({ kind }) => kind);
}

function renderSensor(card, sensor, level, detail) {
  const { kind, trace, span_s, fault, advice } = sensor;
  const style = getSignalStyle(kind);
  const isCurrent = sensor.is_current && level !== "stale";
  Object.assign(card.dataset, { kind, level });
  setText($("h2", card), style.title);
  setText($(".pill", card), CONTACT_TEXTS[level]);
  const [value, caption] = isCurrent && !fault ? formatReading(sensor, style, detail) : [];
  setText($(".value", card), value);
  setText($(".caption", card), caption);
  const points = trace.map(([age, sample]) => [-age, sample]);
  const domain = computeDomain(
    points.map(([, sample]) => sample),
    style.minSpan,
  );
  $(".trace path", card).setAttribute(
    "d",
    buildPointPath(points, { start: -span_s, end: 0 }, domain),
  );
  $(".trace", card).ariaLabel = `${style.title}, last ${span_s} s`;
  setText(
    $(".fault-text", card),
    isCurrent && fault ? `${capitalize(fault)}. ${advice ?? ""}` : "",
  );
  renderElectrodes(card, isCurrent ? sensor.electrodes : []);
}

/** Return [value, caption]. */
function formatReading({ kind, trace }, { unit, digits }, { heart, activity }) {
  if (heart?.source === kind && heart.bpm != null) {
    const variability =
      heart.rmssd_ms == null ? "" : ` · variability ${formatNumber(heart.rmssd_ms, 0, "ms")}`;
    return [formatNumber(heart.bpm, 0), `bpm${variability}`];
  }
  if (kind === "acc" && activity?.level_g != null) {
    return [formatNumber(activity.level_g, 2), activity.is_exercise ? "g · exercising" : "g"];
  }
  const sample = trace.at(-1)?.[1];
  return unit && sample != null ? [formatNumber(sample, digits), unit] : [];
}

/** Return [x, y] seen from above with the nose up, or null for a name outside the 10-10 system. */
function locateElectrode(name) {
  const [, prefix, number] = name.match(/^([A-Z][A-Zp]?)(z|10|[1-9])$/) ?? [];
  const row = ELECTRODE_ROWS[prefix];
  if (row === undefined) return null;
  const column = number === "z" ? 0 : Math.abs(row) === 4 ? 4 : Math.ceil(number / 2);
  const [angle, weight] = [(row * Math.PI) / 10, Math.min(column / 4, 1.17)];
  const x = weight * Math.cos(angle) * (number % 2 ? -1 : 1);
  const y = (1 - weight) * Math.max(row / 4, -1.17) + weight * Math.sin(angle);
  return [RING_RADIUS * x, -RING_RADIUS * y];
}

function renderElectrodes(card, electrodes) {
  const located = electrodes.filter(([name]) => locateElectrode(name));
  const isDense = located.length > MAX_LARGE_ELECTRODES;
  card.classList.toggle("has-head", located.length > 0);
  card.classList.toggle("dense", isDense);
  const describe = (name, code) => `${name}: ${code?.replaceAll("_", " ") ?? "good"}`;
  const render = (node, [name, code]) => {
    const [x, y] = locateElectrode(name);
    node.setAttribute("x", x);
    node.setAttribute("y", y);
    node.dataset.level = code ? "trouble" : "ok";
    $("circle", node).setAttribute("r", isDense ? 9 : 13.5);
    setText($("title", node), describe(name, code));
    setText($("text", node), name);
  };
  renderList($(".head g", card), "electrode", located, render, ([name]) => name);
  const others = electrodes.filter(([name]) => !locateElectrode(name));
  setText($(".electrode-list", card), others.map((pair) => describe(...pair)).join(" · "));
}
