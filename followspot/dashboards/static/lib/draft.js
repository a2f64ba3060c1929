// Unsaved edits, which survive a reload. They can hold a camera's password, so they are kept only
// for this tab, and only until the user signs out.

import { useState } from "../vendor/hooks.js";
import { hasToken, TOKEN_CHANGE_EVENT } from "./auth.js";

const STORAGE_KEY_PREFIX = "followspot.draft.";

function writeDraft(storageKey, draft) {
  try {
    if (draft === null) sessionStorage.removeItem(storageKey);
    else sessionStorage.setItem(storageKey, JSON.stringify(draft));
  } catch {
    // The draft exceeds the storage quota, and an older one must not replace it after a reload.
    sessionStorage.removeItem(storageKey);
  }
}

/** Return `[draft, setDraft]` for the JSON value stored under `name`. Null means that there is none. */
export function useDraft(name) {
  const storageKey = STORAGE_KEY_PREFIX + name;
  const [draft, setDraft] = useState(() => JSON.parse(sessionStorage.getItem(storageKey)));

  function storeDraft(nextDraft) {
    writeDraft(storageKey, nextDraft);
    setDraft(nextDraft);
  }

  return [draft, storeDraft];
}

addEventListener(TOKEN_CHANGE_EVENT, () => {
  if (hasToken()) return;
  for (const key of Object.keys(sessionStorage)) {
    if (key.startsWith(STORAGE_KEY_PREFIX)) sessionStorage.removeItem(key);
  }
});
