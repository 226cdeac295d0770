// Send control requests, ask for confirmation, and show each outcome.

import { postCommand } from "./api.js";
import { $, cloneTemplate, setText } from "./dom.js";

const SUCCESS_DISPLAY_MS = 5000;
const MAX_RESULTS = 4;

/** A success disappears by itself. A failure stays until it is closed. */
export function showResult({ is_ok, message }) {
  const node = cloneTemplate("result").firstElementChild;
  node.dataset.level = is_ok ? "ok" : "stale";
  setText($("span", node), is_ok ? message : `Failed: ${message}`);
  $("button", node).onclick = () => node.remove();
  const results = $("#results");
  results.append(node);
  if (results.children.length > MAX_RESULTS) {
    ($("[data-level=ok]:not(:last-child)", results) ?? results.firstElementChild).remove();
  }
  if (is_ok) setTimeout(() => node.remove(), SUCCESS_DISPLAY_MS);
}

/** Send each {daemon, request}, and return whether all succeeded. */
export async function sendRequests(bodies, successMessage) {
  const results = await Promise.all(bodies.map((body) => postCommand("control", body)));
  const failures = results.filter(({ is_ok }) => !is_ok);
  if (!bodies.length) failures.push({ is_ok: false, message: "no wearer is connected" });
  const messages = new Set((failures.length ? failures : results).map(({ message }) => message));
  const message =
    (!failures.length && successMessage) || [...messages].join(failures.length ? "; " : " ");
  showResult({ is_ok: !failures.length, message });
  dispatchEvent(new Event("refresh"));
  return !failures.length;
}

export function sendWearerRequests(wearers, command, fields = {}, successMessage = null) {
  const createBody = ({ daemon, name }) => ({
    daemon,
    request: { command, wearer: name, ...fields },
  });
  return sendRequests(wearers.map(createBody), successMessage);
}

export async function overrideStage(label, is_stage) {
  showResult(await postCommand("stage-label", { label, is_stage }));
  dispatchEvent(new Event("refresh"));
}

/** Call the asynchronous `action` on a click, but not while the previous call is pending. */
export function bindAction(button, action) {
  button.onclick = async () => {
    if (button.ariaBusy === "true") return;
    button.ariaBusy = "true";
    try {
      await action();
    } finally {
      button.ariaBusy = "false";
    }
  };
}

/** Resolve to whether the operator accepts. */
export function requestConfirmation(title, text, acceptText, hasCalibrationFields = false) {
  const dialog = $("#confirm");
  setText($("h2", dialog), title);
  setText($("p", dialog), text);
  setText($(".accept", dialog), acceptText);
  $("#calibration-fields").hidden = !hasCalibrationFields;
  $(".accept", dialog).onclick = () => dialog.close("accepted");
  $(".cancel", dialog).onclick = () => dialog.close();
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(Boolean(dialog.returnValue))));
}
