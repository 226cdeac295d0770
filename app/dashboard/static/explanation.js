// Why a model gives its estimate: signed contributions, and the sensitivity φ.

import { $, renderList, setChildTexts, setText } from "./dom.js";
import { describeTerm, formatNumber, formatPercent } from "./format.js";

const MIN_SCALE_LOG_ODDS = 1; // so that weak evidence has short bars

export function renderExplanations(summary, models) {
  const render = (card, model) => {
    const label = summary.estimates.find((estimate) => estimate.model === model.name)?.label;
    // The card stays in the page while it is hidden, so that its open section stays open.
    card.hidden = label == null || !(model.contributions.length || model.patch_s);
    if (card.hidden) return;
    setText(
      $("h2", card),
      models.length > 1 ? `Why this estimate of ${model.name}` : "Why this estimate",
    );
    renderContributions($(".contributions", card), model, label);
    renderSensitivity($(".sensitivity", card), model);
  };
  renderList($("#explanations"), "explanation", models, render, ({ name }) => name);
}

function renderContributions(node, { contributions, labels }, label) {
  node.hidden = !contributions.length;
  const opposite = labels.length === 2 ? labels[0] : `not ${label}`;
  setChildTexts($(".directions", node), [`← ${opposite}`, `${label} →`]);
  const scale = Math.max(MIN_SCALE_LOG_ODDS, ...contributions.map(([, value]) => Math.abs(value)));
  renderList($(".items", node), "bar", contributions, (row, [name, value]) => {
    const width = Math.abs(value) / scale / 2;
    row.title = `${name}: ${formatNumber(value, 3)} in log odds`;
    row.classList.toggle("negative", value < 0);
    setText($(".label", row), describeTerm(name));
    setText($(".number", row), `${value < 0 ? "−" : "+"}${formatNumber(Math.abs(value), 1)}`);
    const left = value < 0 ? 0.5 - width : 0.5;
    Object.assign($("i", row).style, { left: `${100 * left}%`, width: `${100 * width}%` });
  });
}

function renderSensitivity(node, { feature_phi, patch_phi, patch_s }) {
  node.hidden = !patch_s;
  const maxFeaturePhi = feature_phi[0]?.[1] || 1;
  renderList($(".features", node), "bar", feature_phi, (row, [name, phi]) => {
    setText($(".label", row), describeTerm(name));
    setText($("code", row), name);
    setText($(".number", row), `${formatNumber(100 * phi, 1)}%`);
    $("i", row).style.width = formatPercent(phi / maxFeaturePhi);
  });
  const maxPatchPhi = Math.max(...patch_phi);
  const title =
    `Each part of the last ${Math.round(patch_s * patch_phi.length)} s of skin conductance, ` +
    `newest on the right; at most ${formatNumber(100 * maxPatchPhi, 1)}%`;
  setText($(".patch-title", node), patch_phi.length ? title : "");
  renderList($(".patches", node), "text", patch_phi, (bar, phi) => {
    bar.style.height = formatPercent(phi / (maxPatchPhi || 1));
  });
}
