// An image from the API, fetched with the token once it scrolls into view.

import { fetchBlob } from "../lib/api.js";
import { useBlobUrl, useIsOnScreen, usePolledQuery } from "../lib/hooks.js";
import { html } from "../lib/html.js";
import { useRef } from "../vendor/hooks.js";

/** With `refreshMs`, it is fetched again at that interval while it is on screen. `children` show until it loads. */
export function LazyImage({ path, query, alt, refreshMs, children, ...attributes }) {
  const [elementRef, isOnScreen] = useIsOnScreen();
  const wasOnScreenRef = useRef(false);
  wasOnScreenRef.current ||= isOnScreen;
  const isNeeded = wasOnScreenRef.current && Boolean(path);
  const { value: blob } = usePolledQuery(
    (signal) => (isNeeded ? fetchBlob(path, { query, signal }) : null),
    [isNeeded, path, JSON.stringify(query)],
    isOnScreen ? refreshMs : null,
  );
  const url = useBlobUrl(blob);
  return html`<span ref=${elementRef} ...${attributes}>${url ? html`<img src=${url} alt=${alt} />` : children}</span>`;
}
