// Poll the server for the current state, and render the overview or one wearer.

import { fetchView } from "./api.js";
import { renderDetail } from "./detail.js";
import { $, getWearerKey, setText } from "./dom.js";
import { renderHeader } from "./header.js";
import { renderOverview } from "./overview.js";
import { renderStudy } from "./study.js";

const POLL_INTERVAL_MS = 500;
const HIDDEN_POLL_INTERVAL_MS = 3000; // keeps the alarm in the tab's title current
const OFFLINE_FINDING = { level: "stale", reason: "the dashboard does not answer" };

let lastView = { daemons: [], wearers: [], stage_labels: [], log: [], detail: null };
let endPause = () => {};

const getQuery = () => new URLSearchParams(location.hash.slice(1));

/** Return `view` without any value that could be taken for a current one. */
function createOfflineView(view) {
  const wearers = view.wearers.map(({ summary, ...fields }) => ({
    ...fields,
    summary: {
      ...summary,
      ...{ level: "stale", findings: [OFFLINE_FINDING] },
      ...{ eda: null, bpm: null, ready_in_s: null, age_s: null },
      sensors: Object.fromEntries(Object.keys(summary.sensors).map((kind) => [kind, "stale"])),
      estimates: summary.estimates.map(({ model }) => ({ model })),
    },
  }));
  return { ...view, wearers };
}

function describeMissingWearer({ wearers }, selected) {
  const query = getQuery();
  if (selected) return "";
  if (query.has("wearer")) {
    const name = query.get("wearer");
    const daemon = query.has("daemon") ? ` on ${query.get("daemon")}` : "";
    return !daemon && wearers.some(({ summary }) => summary.name === name)
      ? `Several daemons have a wearer named “${name}”. Choose one below.`
      : `There is no wearer named “${name}”${daemon}. Their page opens if they connect.`;
  }
  return wearers.length
    ? ""
    : "No wearers yet. Switch on a device, and start its streaming program.";
}

function renderPage(view, isOffline) {
  const detailKey = view.detail && getWearerKey(view.detail);
  const selected = view.wearers.find(({ summary }) => getWearerKey(summary) === detailKey);
  renderHeader(view, isOffline);
  if (document.hidden) return;
  document.body.classList.remove("outdated");
  renderStudy(view, selected);
  setText($("#notice"), describeMissingWearer(view, selected));
  const hadFocus = document.activeElement.closest("#overview, #detail");
  $("#detail").hidden = !selected;
  $("#overview").hidden = Boolean(selected) || !view.wearers.length;
  if (selected) renderDetail(selected, view);
  else if (view.wearers.length) renderOverview(view);
  if (hadFocus?.hidden)
    $(selected ? "#detail h1" : "#group .timeline").focus({ preventScroll: true });
}

async function refreshPage() {
  const query = `${getQuery()}`;
  const view = await fetchView(query).catch(() => null);
  if (query !== `${getQuery()}`) return refreshPage();
  lastView = view ?? lastView;
  renderPage(view ?? createOfflineView(lastView), !view);
}

addEventListener("refresh", () => endPause());
addEventListener("hashchange", () => {
  scrollTo(0, 0);
  endPause();
});
document.addEventListener("visibilitychange", () => {
  // A hidden tab is not rendered, so its content is out of date when it is shown again.
  document.body.classList.add("outdated");
  endPause();
});

while (true) {
  await refreshPage().catch(reportError);
  await new Promise((resolve) => {
    endPause = resolve;
    setTimeout(resolve, document.hidden ? HIDDEN_POLL_INTERVAL_MS : POLL_INTERVAL_MS);
  });
}
