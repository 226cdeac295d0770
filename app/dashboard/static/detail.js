// One wearer's page.

import { updateHistory } from "./charts.js";
import { bindAction, overrideStage, requestConfirmation } from "./controls.js";
import { sendWearerRequests, showResult } from "./controls.js";
import { $, renderList, renderOptions, setChildTexts, setText } from "./dom.js";
import { renderExplanations } from "./explanation.js";
import { capitalize, formatClock, formatCount, formatDuration } from "./format.js";
import { formatEstimateName, formatNumber, formatPercent, formatStatus } from "./format.js";
import { renderSensors } from "./sensors.js";
import { renderLog } from "./study.js";

let current = null; // the summary of the wearer on the page
let modelLabels = [];

bindAction($("#dismiss"), async () => {
  if (await sendWearerRequests([current], "dismiss")) location.hash = "";
});

bindAction($("#hand-over"), async () => {
  const wearer = current;
  const text =
    "Do this once the new person wears the device. Their baseline is learnt from the start, " +
    "and the recording treats them as a separate subject. Start their stage again afterwards.";
  if (await requestConfirmation(`Hand ${wearer.name} to a new person?`, text, "Hand over")) {
    await sendWearerRequests([wearer], "baseline");
  }
});

bindAction($("#calibrate"), async () => {
  const wearer = current;
  if (!modelLabels.length) {
    return showResult({ is_ok: false, message: "wait for this wearer's first estimate" });
  }
  renderOptions(
    $("#calibration-label"),
    modelLabels.map((label) => [label, label]),
  );
  const text =
    "Calibration adapts the model to this person. Do it once for each of the model's states, " +
    "while they are in that state.";
  if (await requestConfirmation(`Calibrate ${wearer.name}`, text, "Start", true)) {
    const label = $("#calibration-label").value;
    const duration_s = Number($("#calibration-duration").value);
    await sendWearerRequests([wearer], "calibrate", { label, duration_s });
  }
});

export function renderDetail(wearer, view) {
  const { summary } = wearer;
  const { detail } = view;
  current = summary;
  $("#detail").dataset.level = summary.level;
  $("#back").hidden = view.wearers.length === 1;
  $("#dismiss").hidden = summary.level !== "stale";
  setText($("#detail .name"), summary.name);
  setText($("#detail .heading .pill"), formatStatus(summary));
  setText($("#detail .daemon"), view.daemons.length > 1 ? summary.daemon : "");
  setText($("#person"), summary.person ? `Person ${summary.person + 1}` : "");
  renderFindings(summary);
  renderCalibration(summary.level === "stale" ? [] : detail.calibrations);
  renderEstimates(summary, detail.models);
  renderSensors(summary, detail);
  renderExplanations(summary, detail.models);
  renderLog($("#detail .log"), detail.log, false);
  renderStimuli(detail.stimuli);
  renderStreams(detail);
  modelLabels = [...new Set(detail.models.flatMap((model) => model.labels))];
  updateHistory(wearer, detail.person_start_s);
}

function renderFindings({ findings, level, age_s }) {
  const age = level === "stale" && age_s != null ? `, last data ${formatDuration(age_s)} ago` : "";
  renderList($("#status"), "status", findings, (node, { reason, advice }) =>
    setChildTexts(node, [capitalize(reason) + age, advice]),
  );
}

function renderCalibration(calibrations) {
  renderList($("#calibration"), "calibration", calibrations, (node, calibration) => {
    const { status, reason, labelled_s, required_s } = calibration;
    node.dataset.level = { applied: "ok", refused: "trouble" }[status] ?? "waiting";
    setText($("b", node), `Calibration of ${calibration.model}`);
    setText($(".advice", node), capitalize(reason));
    const durations = status === "applied" ? [] : Object.entries(labelled_s);
    renderList($(".progress", node), "progress", durations, (item, [label, seconds]) => {
      setText($("span", item), label);
      Object.assign($("progress", item), { max: required_s, value: seconds });
    });
    $(".end", node).hidden = status !== "collecting";
    bindAction($(".end", node), () => sendWearerRequests([current], "calibrate", { label: null }));
    bindAction($(".reset", node), async () => {
      const wearer = current;
      const text = "What was collected is discarded, and the general model is used again.";
      if (await requestConfirmation(`Reset the calibration of ${wearer.name}?`, text, "Reset")) {
        await sendWearerRequests([wearer], "reset-calibration");
      }
    });
  });
}

function renderEstimates({ estimates }, models) {
  const render = (card, { model, label, p, band }) => {
    const { labels, signals, is_personalized } = models.find(({ name }) => name === model);
    const name = formatEstimateName(model, label ?? (labels.length === 2 ? labels[1] : null));
    card.classList.toggle("empty", p == null);
    setText($("h2", card), `Probability of ${name}`);
    setText($(".value", card), formatPercent(p) || "–");
    const caption = [
      band ? band.map(formatPercent).join(" to ") : "No estimate now",
      band && signals.length && `from ${signals.join(" + ").toUpperCase()}`,
      band && is_personalized && "calibrated",
    ];
    setText($(".caption", card), caption.filter(Boolean).join(" · "));
    if (!band) return;
    const [low, high] = band;
    Object.assign($(".band", card).style, {
      left: formatPercent(low),
      right: formatPercent(1 - high),
    });
    $(".needle", card).style.left = formatPercent(p);
  };
  renderList($("#estimates"), "estimate", estimates, render, ({ model }) => model);
}

function renderStimuli(stimuli) {
  $("#stimuli").hidden = !stimuli.length;
  const render = (row, { label, time_s, evoked }) => {
    const [, timeCell, latencyCell, amplitudeCell] = row.children;
    const area = evoked?.area == null ? null : `Area: ${formatNumber(evoked.area, 2, "µS·s")}`;
    row.title = evoked?.reason ?? area ?? "";
    setText($("button", row), label);
    $("button", row).onclick = async () => {
      const text = "Each marker with this label then starts a stage on this page.";
      if (await requestConfirmation(`Show “${label}” as a stage?`, text, "Show as a stage")) {
        await overrideStage(label, true);
      }
    };
    setText(timeCell, formatClock(time_s));
    setText(latencyCell, evoked ? formatNumber(evoked.latency_s, 1) || "–" : "");
    setText(amplitudeCell, evoked ? formatNumber(evoked.amplitude, 2) || "–" : "");
  };
  renderList($("#stimuli tbody"), "stimulus", stimuli, render);
}

function renderStreams({ streams, models }) {
  const rows = streams.map((stream) => [
    stream.signal.toUpperCase(),
    stream.name,
    [
      stream.rate_hz && `${Number(stream.rate_hz.toFixed(2))} Hz`,
      stream.measured_hz != null && `measured ${formatNumber(stream.measured_hz, 2)}`,
      formatCount(stream.gaps, "gap"),
      stream.replay && "replay",
      stream.silent && "silent",
    ]
      .filter(Boolean)
      .join(" · "),
    [stream.problem, ...stream.remarks].filter(Boolean).join("\n"),
  ]);
  for (const { name, missing_input } of models) {
    if (missing_input)
      rows.push(["", "", `The model ${name} does not apply: ${missing_input}`, ""]);
  }
  const warningCount = streams.filter(({ problem, remarks }) => problem || remarks.length).length;
  setText(
    $("#streams summary"),
    warningCount ? `Streams (${warningCount} with warnings)` : "Streams",
  );
  $("#streams").hidden = !rows.length;
  renderList($("#streams > div"), "stream", rows, setChildTexts);
}
