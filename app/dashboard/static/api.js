// Requests to the dashboard's server.

const POLL_TIMEOUT_MS = 3000;
const CONTROL_TIMEOUT_MS = 15000;

// For a keyed daemon the token is in the address; otherwise it comes with each view.
let token = new URLSearchParams(location.search).get("token") ?? "";

async function fetchJson(path, timeoutMs, body) {
  const options = body && {
    method: "POST",
    headers: { "Content-Type": "application/json", "X-Eccrine-Token": token },
    body: JSON.stringify(body),
  };
  const response = await fetch(path, { ...options, signal: AbortSignal.timeout(timeoutMs) });
  if (!response.ok) throw new Error(await response.text(), { cause: response });
  return response.json();
}

export async function fetchView(query) {
  const view = await fetchJson(`view?${query}`, POLL_TIMEOUT_MS);
  token = view.token ?? token;
  return view;
}

export const fetchHistory = (query) => fetchJson("history", POLL_TIMEOUT_MS, query);

/** Resolve to {is_ok, message}, whatever fails. */
export async function postCommand(path, body) {
  try {
    return await fetchJson(path, CONTROL_TIMEOUT_MS, body);
  } catch (error) {
    return { is_ok: false, message: error.cause ? error.message : "the dashboard does not answer" };
  }
}
