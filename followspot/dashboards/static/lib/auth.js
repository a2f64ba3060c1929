// Storage of the API token. It is scoped to this origin and sent as a header, never as a cookie,
// so other sites cannot use it.

const STORAGE_KEY = "followspot.token";
export const TOKEN_CHANGE_EVENT = "tokenchange";

export const hasToken = () => Boolean(localStorage.getItem(STORAGE_KEY));

export const getAuthorizationHeader = () => `Bearer ${localStorage.getItem(STORAGE_KEY)}`;

/** Store `token`, or sign out if it is null. */
export function setToken(token) {
  if (token) localStorage.setItem(STORAGE_KEY, token);
  else localStorage.removeItem(STORAGE_KEY);
  dispatchEvent(new Event(TOKEN_CHANGE_EVENT));
}

/** Store the token of a `#token=` URL, and remove it from the address bar and the history. */
export function consumeUrlToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token === null) return;
  history.replaceState(null, "", location.pathname);
  setToken(token);
}
