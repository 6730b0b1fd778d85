// Sends requests to the daemon, and authenticates them.
//
// The token is never stored, because any program may serve its own page to a tab that is reloaded
// while the daemon is down. Only the proof is stored, and it is useless once that daemon has exited.

const REQUEST_TIMEOUT_MS = 60_000;
const TICKET_TIMEOUT_MS = 5000;
const HTTP_UNAUTHORIZED = 401;

let token = "";
let pendingCommands = new AbortController();

/** Moves the token from the URL's fragment into memory. */
function readTokenFromUrl() {
  if (!location.hash) return;
  token = location.hash.slice(1);
  history.replaceState(null, "", "/");
}
readTokenFromUrl();
addEventListener("hashchange", readTokenFromUrl);

/** The error for a request that the daemon received and refused. */
export class RefusalError extends Error {
  /**
   * @param {string} message
   * @param {unknown[] | null} objections The objections that an override would answer.
   */
  constructor(message, objections) {
    super(message);
    this.objections = objections ?? [];
  }
}

/**
 * Returns the `Authorization` header that answers `challenge`.
 * @param {string} challenge
 */
async function computeProof(challenge) {
  const message = new TextEncoder().encode(`${challenge} ${token}`);
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", message));
  const hexBytes = Array.from(digest, (byte) => byte.toString(16).padStart(2, "0"));
  return `Operant ${hexBytes.join("")}`;
}

/**
 * Posts `request` once, with the stored proof. Throws if there is no response.
 * @param {string} path
 * @param {string | object} request
 * @param {AbortSignal} signal
 * @param {Record<string, string>} headers
 */
async function fetchWithProof(path, request, signal, headers) {
  const options = {
    method: "POST",
    headers: { authorization: sessionStorage.getItem("proof") ?? "", ...headers },
    body: JSON.stringify(request),
    signal,
  };
  try {
    return await fetch(path, options);
  } catch {
    throw new Error("The daemon is not answering.");
  }
}

/**
 * Posts `request`, answering a challenge if necessary, and returns the response's value.
 * Throws a `RefusalError` if the daemon refuses it.
 * @param {string} path
 * @param {string | object} request
 * @param {AbortSignal} signal
 * @param {Record<string, string>} headers
 * @returns {Promise<any>}
 */
async function postRequest(path, request, signal, headers = {}) {
  let response = await fetchWithProof(path, request, signal, headers);
  if (response.status === HTTP_UNAUTHORIZED && token) {
    const challenge = response.headers.get("www-authenticate") ?? "";
    sessionStorage.setItem("proof", await computeProof(challenge));
    response = await fetchWithProof(path, request, signal, headers);
  }
  if (response.status === HTTP_UNAUTHORIZED) {
    throw new Error("This page has no valid token: run operant open.");
  }
  if (!response.ok) throw new Error(`The daemon refused the request: ${response.statusText}.`);
  const result = await response.json();
  if ("Err" in result) throw new RefusalError(result.Err, result.objections);
  return result.Ok;
}

/**
 * Sends a request that changes nothing, and returns its response.
 * @param {string | object} request
 */
export function sendQuery(request, timeoutMs = REQUEST_TIMEOUT_MS) {
  return postRequest("/api", request, AbortSignal.timeout(timeoutMs));
}

/**
 * Sends a request that changes something, with a ticket so that it runs promptly or not at all.
 * @param {object} request
 */
export async function sendCommand(request) {
  const { signal } = pendingCommands;
  const ticket = await postRequest("/ticket", "", addTimeout(signal, TICKET_TIMEOUT_MS));
  const headers = { "operant-ticket": `${ticket}` };
  return postRequest("/api", request, addTimeout(signal, REQUEST_TIMEOUT_MS), headers);
}

/** Aborts every command that has had no response. */
export function abortPendingCommands() {
  pendingCommands.abort();
  pendingCommands = new AbortController();
}

/**
 * Returns a signal that aborts with `signal`, or after `timeoutMs`.
 * @param {AbortSignal} signal
 * @param {number} timeoutMs
 */
function addTimeout(signal, timeoutMs) {
  return AbortSignal.any([signal, AbortSignal.timeout(timeoutMs)]);
}
