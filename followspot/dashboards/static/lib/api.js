// The client for the REST API. An error from an HTTP response has `status` and `field` properties.
// `isTransient` marks an error that means that the server is down.

import { getAuthorizationHeader, setToken } from "./auth.js";

export const NETWORK_ERROR_MESSAGE = "The server cannot be reached. Is it still running?";
/** What a reverse proxy answers while the server is down. */
const GATEWAY_ERROR_STATUSES = [502, 503, 504];
const MAX_LIST_ITEMS = 20000;
const DOWNLOAD_URL_LIFETIME_MS = 60000;

/** Return the Error for a failed response. Status 401 also signs the user out. */
export function handleErrorResponse(status, body) {
  if (status === 401) setToken(null);
  const message = body?.error?.message ?? `The server answered ${status}.`;
  return Object.assign(new Error(message), {
    status,
    field: body?.error?.field,
    isTransient: GATEWAY_ERROR_STATUSES.includes(status),
  });
}

/** Send an authenticated GET, or a POST if `json` is given. Null `query` values are omitted. */
export async function sendRequest(path, { query = {}, json, headers, ...fetchOptions } = {}) {
  const parameters = Object.entries(query).filter(([, value]) => value != null);
  const queryString = parameters.length ? `?${new URLSearchParams(parameters)}` : "";
  const response = await fetch(`.${path}${queryString}`, {
    method: json ? "POST" : "GET",
    body: json && JSON.stringify(json),
    headers: {
      Authorization: getAuthorizationHeader(),
      ...(json && { "Content-Type": "application/json" }),
      ...headers,
    },
    ...fetchOptions,
  }).catch((error) => {
    throw error.name === "AbortError" ? error : Object.assign(new Error(NETWORK_ERROR_MESSAGE), { isTransient: true });
  });
  if (!response.ok) throw handleErrorResponse(response.status, await response.json().catch(() => null));
  return response;
}

export async function fetchJson(path, query, signal) {
  const response = await sendRequest(path, { query, signal });
  return response.json();
}

/** Send `json` with `method`, and return the parsed reply. */
export async function sendJson(method, path, json) {
  const response = await sendRequest(path, { method, json });
  return response.json();
}

export async function fetchBlob(path, options) {
  const response = await sendRequest(path, options);
  return response.blob();
}

/** Return the items of a paginated list, stopping at the page that reaches MAX_LIST_ITEMS. */
export async function fetchAllItems(path, query, signal) {
  const items = [];
  let cursor = null;
  do {
    const page = await fetchJson(path, { ...query, cursor }, signal);
    items.push(...page.items);
    cursor = page.next_cursor;
  } while (cursor && items.length < MAX_LIST_ITEMS);
  return items;
}

/** Return a snapshot or a preview. `width` and `height` are the source's; `bitmap` may be smaller. */
export async function fetchFrame(path, options) {
  const response = await sendRequest(path, options);
  const readNumber = (header) => Number(response.headers.get(header));
  return {
    bitmap: await createImageBitmap(await response.blob()),
    index: readNumber("X-Frame"),
    time: readNumber("X-Time"),
    width: readNumber("X-Width"),
    height: readNumber("X-Height"),
    fps: readNumber("X-Fps"),
    frameCount: readNumber("X-Frames"),
  };
}

/** Save the response body as `fileName`. A plain link could not send the token. */
export async function downloadFile(path, fileName, options) {
  const href = URL.createObjectURL(await fetchBlob(path, options));
  Object.assign(document.createElement("a"), { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_URL_LIFETIME_MS);
}
