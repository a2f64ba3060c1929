// Preact hooks for requests, page visibility and element sizes.

import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "../vendor/hooks.js";

const RETRY_DELAY_MS = 1500;
const BLOB_URL_REVOKE_DELAY_MS = 1000;

/**
 * Return `{ value, error, isLoading }` for `load(signal)`, which runs again when `dependencies` change.
 * The previous value stays until the new one arrives. While the server is down, it is retried.
 */
export function useQuery(load, dependencies, debounceMs = 0) {
  const [state, setState] = useState({});
  // A new token makes `isLoading` true in the very render in which the dependencies change.
  const token = useMemo(() => ({}), dependencies);
  // As a layout effect, it sends the request before the browser lays out and paints the page.
  useLayoutEffect(() => {
    const controller = new AbortController();
    const { signal } = controller;
    let timer;
    if (debounceMs) timer = setTimeout(runQuery, debounceMs);
    else runQuery();

    async function runQuery() {
      let result;
      try {
        result = { value: await load(signal) };
      } catch (error) {
        result = { error };
      }
      if (signal.aborted) return;
      setState({ ...result, token });
      if (result.error?.isTransient) timer = setTimeout(runQuery, RETRY_DELAY_MS);
    }

    return () => {
      clearTimeout(timer);
      controller.abort();
    };
  }, [token]);
  return { value: state.value, error: state.error, isLoading: state.token !== token };
}

/**
 * Like useQuery, but also runs `intervalMs` after each reply while the page is visible; null disables that.
 * The last value outlasts an error until `dependencies` change. `reload` runs the query at once.
 */
export function usePolledQuery(load, dependencies, intervalMs) {
  const [runCount, setRunCount] = useState(0);
  const reload = () => setRunCount((count) => count + 1);
  const { value, error, isLoading } = useQuery(load, [...dependencies, runCount]);
  const lastReply = useMemo(() => ({}), dependencies);
  if (!isLoading && !error) lastReply.value = value;
  const isPageVisible = useIsPageVisible();
  useEffect(() => {
    if (!intervalMs || !isPageVisible || isLoading || error?.isTransient) return;
    const timer = setTimeout(reload, intervalMs);
    return () => clearTimeout(timer);
  }, [intervalMs, isPageVisible, isLoading, value, error]);
  return { value: value ?? lastReply.value, error, reload };
}

/** Return a ref, and whether its element is on screen. */
export function useIsOnScreen() {
  const elementRef = useRef();
  const [isOnScreen, setIsOnScreen] = useState(false);
  useEffect(() => {
    const observer = new IntersectionObserver((entries) => setIsOnScreen(entries.at(-1).isIntersecting));
    observer.observe(elementRef.current);
    return () => observer.disconnect();
  }, []);
  return [elementRef, isOnScreen];
}

/** Return `{ runAction, isPending, error }`, which track the async function passed to `runAction`. */
export function useAction() {
  const [state, setState] = useState({});
  async function runAction(action) {
    setState({ isPending: true });
    try {
      await action();
      setState({});
    } catch (error) {
      setState({ error });
    }
  }
  return { ...state, runAction };
}

export function useIsPageVisible() {
  const [isVisible, setIsVisible] = useState(!document.hidden);
  useEffect(() => {
    const handleChange = () => setIsVisible(!document.hidden);
    document.addEventListener("visibilitychange", handleChange);
    return () => document.removeEventListener("visibilitychange", handleChange);
  }, []);
  return isVisible;
}

/** Return a ref, and its element's width in CSS pixels, which is 0 until it is measured. */
export function useElementWidth() {
  const elementRef = useRef();
  const [width, setWidth] = useState(0);
  useEffect(() => {
    const observer = new ResizeObserver(([entry]) =>
      requestAnimationFrame(() => setWidth(Math.round(entry.contentRect.width))),
    );
    observer.observe(elementRef.current);
    return () => observer.disconnect();
  }, []);
  return [elementRef, width];
}

/** Return a ref, and the source pixels per CSS pixel of a frame that fills its element. */
export function useSourceScale(sourceWidth) {
  const [elementRef, elementWidth] = useElementWidth();
  return [elementRef, sourceWidth / (elementWidth || sourceWidth)];
}

/** Return an object URL for `blob`, which is revoked shortly after it is replaced. */
export function useBlobUrl(blob) {
  const [url, setUrl] = useState();
  useEffect(() => {
    const objectUrl = blob && URL.createObjectURL(blob);
    setUrl(objectUrl);
    return () => {
      if (objectUrl) setTimeout(() => URL.revokeObjectURL(objectUrl), BLOB_URL_REVOKE_DELAY_MS);
    };
  }, [blob]);
  return url;
}
