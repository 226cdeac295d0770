// What is always in view: the recording, refused streams, errors and outages.

import { bindAction, requestConfirmation, sendRequests } from "./controls.js";
import { $, renderList, setText } from "./dom.js";
import { capitalize, formatCount, needsAttention } from "./format.js";

const MAX_LISTED_STREAMS = 3;

const acknowledgedAlerts = new Set();
let liveDaemons = [];

function sendRecordingRequests(command, isRecording) {
  const daemons = liveDaemons.filter(({ status }) => status.is_recording === isRecording);
  return sendRequests(daemons.map(({ endpoint }) => ({ daemon: endpoint, request: { command } })));
}

bindAction($("#start-recording"), () => sendRecordingRequests("start-recording", false));
bindAction($("#stop-recording"), async () => {
  const text = "Nothing is saved from now on. Starting again makes a new file.";
  if (await requestConfirmation("Stop recording?", text, "Stop recording")) {
    await sendRecordingRequests("stop-recording", true);
  }
});

export function renderHeader({ daemons, wearers }, isOffline) {
  liveDaemons = daemons.filter(({ is_alive, status }) => is_alive && status && !isOffline);
  const attentionCount = wearers.filter(({ summary }) => needsAttention(summary)).length;
  const verb = attentionCount === 1 ? "needs" : "need";
  setText($("#count"), formatCount(wearers.length, "wearer"));
  setText($("#attention"), attentionCount ? `${attentionCount} ${verb} attention` : "");
  renderRecording(daemons.length);
  renderCounters();
  const alerts = isOffline
    ? [{ level: "stale", title: "Not live", text: "The dashboard's program does not answer." }]
    : daemons.flatMap((daemon) => listAlerts(daemon, daemons.length > 1));
  const visibleAlerts = alerts.filter(({ id }) => !acknowledgedAlerts.has(id));
  renderList($("#alerts"), "alert", visibleAlerts, renderAlert);
  const alarm = alerts.find(({ level }) => level === "stale");
  const prefix = alarm ? `⚠ ${alarm.title} · ` : attentionCount ? `(${attentionCount}) ` : "";
  document.title = `${prefix}eccrine`;
}

function renderRecording(daemonCount) {
  const statuses = liveDaemons.map(({ status }) => status);
  const active = statuses.filter(({ is_recording }) => is_recording);
  let [level, text] = ["trouble", "Not recording"];
  if (statuses.some(({ recording_problem }) => recording_problem)) {
    [level, text] = ["stale", "Recording has failed"];
  } else if (!statuses.length) {
    [level, text] = ["stale", "Recording unknown"];
  } else if (active.length === daemonCount) {
    [level, text] = ["ok", "● Recording"];
  } else if (active.length) {
    text = `Recording on ${active.length} of ${daemonCount} daemons`;
  }
  const pill = $("#recording-status");
  pill.dataset.level = level;
  pill.title = active.map((x) => `${x.recording} in ${x.recording_directory}`).join("\n");
  setText(pill, text);
  $("#start-recording").hidden = active.length === statuses.length;
  $("#stop-recording").hidden = !active.length;
}

function renderCounters() {
  const sum = (getCount) => liveDaemons.reduce((total, { status }) => total + getCount(status), 0);
  const counters = [
    liveDaemons.some(({ is_restoring }) => is_restoring) && "Restoring history…",
    formatCount(
      sum(({ refused }) => Object.keys(refused).length),
      "refused stream",
    ),
    formatCount(
      sum(({ errors }) => errors),
      "error",
    ),
  ];
  setText($("#system"), liveDaemons.length ? counters.filter(Boolean).join(" · ") : "");
}

/** An alert with an `id` can be acknowledged, which hides it until its content changes. */
function listAlerts({ endpoint, is_alive, status, restore_error }, hasSeveralDaemons) {
  if (!is_alive) {
    const text = `Nothing arrives from ${endpoint}. Is eccrine run running?`;
    return [{ level: "stale", title: "No connection", text }];
  }
  const alerts = [];
  const addAlert = (level, title, text, isOptional) => {
    text = hasSeveralDaemons ? `${endpoint}: ${text}` : text;
    alerts.push({ level, title, text, id: isOptional ? `${title}\n${text}` : null });
  };
  if (status?.recording_problem) {
    addAlert("stale", "The recording cannot be written", capitalize(status.recording_problem));
  }
  const refused = Object.entries(status?.refused ?? {}).map(([name, why]) => `${name}: ${why}`);
  if (refused.length) {
    const remainder = refused.length - MAX_LISTED_STREAMS;
    const lines = [...refused.slice(0, MAX_LISTED_STREAMS), remainder > 0 && `${remainder} more`];
    addAlert(
      "trouble",
      formatCount(refused.length, "refused stream"),
      lines.filter(Boolean).join("; "),
    );
  }
  if (status?.errors) {
    addAlert("trouble", formatCount(status.errors, "error"), `Latest: ${status.last_error}`, true);
  }
  if (restore_error) addAlert("trouble", "Earlier history is missing", restore_error, true);
  return alerts;
}

function renderAlert(node, { level, title, text, id }) {
  node.dataset.level = level;
  setText($("b", node), title);
  setText($("span", node), text);
  $("button", node).hidden = !id;
  $("button", node).onclick = () => {
    acknowledgedAlerts.add(id);
    node.remove();
  };
}
