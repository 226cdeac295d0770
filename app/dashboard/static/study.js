// The current stage, the form that adds stages, markers and notes, and their log.

import { bindAction, overrideStage, sendRequests, showResult } from "./controls.js";
import { $, getWearerKey, renderList, renderOptions, setText } from "./dom.js";
import { formatClock, formatCount, formatDuration } from "./format.js";

const MAX_LABEL_LENGTH = 250;
const MAX_LISTED_NAMES = 3;

const input = $("#annotation");
const recipient = $("#recipient");
let view = null;
let pageKey = null;

function sendAnnotation(request) {
  const summaries = view.wearers.map(({ summary }) => summary);
  if (recipient.value) {
    const query = new URLSearchParams(recipient.value);
    const [daemon, wearer] = [query.get("daemon"), query.get("wearer")];
    const body = { daemon, request: { ...request, wearer } };
    return sendRequests([body]);
  }
  const bodies = [...new Set(summaries.map(({ daemon }) => daemon))].map((daemon) => ({
    daemon,
    request,
  }));
  return sendRequests(bodies);
}

function bindTextAction(selector, noun, maxLength, createRequest) {
  bindAction($(selector), async () => {
    const text = input.value.trim();
    if (!text || text.length > maxLength) {
      const message = text
        ? `a ${noun} has at most ${maxLength} characters`
        : `type the ${noun} first`;
      showResult({ is_ok: false, message });
      input.focus();
    } else if (await sendAnnotation(createRequest(text))) {
      if (input.value.trim() === text) input.value = "";
    }
  });
}

const createMarker = (label) => ({ command: "marker", label });
// `dataset` removes the suffix, which tells a stage from a stimulus in the recording.
const createStageMarker = (label) => createMarker(`${label}_start`);
bindTextAction("#start-stage", "stage", MAX_LABEL_LENGTH, createStageMarker);
bindTextAction("#add-marker", "marker", MAX_LABEL_LENGTH, createMarker);
bindTextAction("#add-note", "note", input.maxLength, (text) => ({ command: "note", text }));
bindAction($("#end-stage"), () => sendAnnotation(createMarker("end")));
// Enter would have to guess between a stage, a marker and a note.
$("#annotate").onsubmit = (event) => {
  event.preventDefault();
  $("#start-stage").focus();
};

/** `selected` is the wearer whose page is open, or undefined on the overview. */
export function renderStudy(newView, selected) {
  view = newView;
  renderStage(selected ? [selected] : view.wearers);
  renderOptions(
    $("#stage-labels"),
    view.stage_labels.map((label) => [label, ""]),
  );
  const suffix = ({ daemon }) => (view.daemons.length > 1 ? ` (${daemon})` : "");
  const options = view.wearers.map(({ summary }) => [
    getWearerKey(summary),
    `For ${summary.name}${suffix(summary)}`,
  ]);
  // If the chosen wearer has gone, the request must fail, and not go to everyone.
  if (recipient.value && !options.some(([key]) => key === recipient.value)) {
    options.push([recipient.value, recipient.selectedOptions[0].textContent]);
  }
  const value = recipient.value;
  renderOptions(recipient, [["", "For everyone"], ...options]);
  const key = selected && location.hash ? getWearerKey(selected.summary) : "";
  if (key !== pageKey || value !== recipient.value) recipient.value = key === pageKey ? value : key;
  pageKey = key;
}

function renderStage(wearers) {
  const connected = wearers.filter(({ summary }) => summary.level !== "stale");
  if (connected.length) wearers = connected;
  const groups = new Map();
  for (const wearer of wearers.filter(({ stage }) => stage)) {
    groups.set(wearer.stage.label, [...(groups.get(wearer.stage.label) ?? []), wearer]);
  }
  const [members = []] = [...groups.values()].sort((a, b) => b.length - a.length);
  setText($("#stage-name"), members[0]?.stage.label ?? "None");
  $("#stage").classList.toggle("empty", !members.length);
  const duration = Math.max(...members.map(({ stage, end_s }) => end_s - stage.start_s));
  const share = members.length < wearers.length ? ` · ${members.length} of ${wearers.length}` : "";
  setText($("#stage-time"), members.length ? `${formatDuration(duration)}${share}` : "");
}

export function renderLog(card, log, hasNames) {
  card.hidden = !log.length;
  const render = (node, { kind, label, time_s, names, stage }, index) => {
    const titles = {
      marker: stage ? `Stage: ${stage}` : "End of stage",
      note: label,
      person: "New person",
      restart: "The daemon restarted",
    };
    const recipients =
      names.length > MAX_LISTED_NAMES ? formatCount(names.length, "wearer") : names.join(", ");
    node.dataset.kind = kind;
    setText($("time", node), formatClock(time_s));
    setText($(".label", node), titles[kind]);
    setText($(".names", node), hasNames ? recipients : "");
    const isInferred = kind === "marker" && !label.endsWith("_start") && label !== "end";
    $("button", node).hidden = !isInferred || log.findIndex((x) => x.label === label) < index;
    $("button", node).onclick = () => overrideStage(label, false);
  };
  renderList($("ol", card), "log", log, render, (x) => `${x.kind} ${x.time_s} ${x.label}`);
}
