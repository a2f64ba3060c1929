// A button for an action that cannot be undone, which asks first.

import { html } from "../lib/html.js";
import { useLayoutEffect, useRef, useState } from "../vendor/hooks.js";

function ConfirmDialog({ title, confirmLabel, onConfirm, onClose, children }) {
  const dialogRef = useRef();
  useLayoutEffect(() => dialogRef.current.showModal(), []);
  return html`<dialog ref=${dialogRef} aria-label=${title} onClose=${onClose}>
    <form method="dialog">
      <h2>${title}</h2>
      <p>${children}</p>
      <div class="actions">
        <button>Keep it</button>
        <button class="danger solid" onClick=${() => onConfirm()}>${confirmLabel}</button>
      </div>
    </form>
  </dialog>`;
}

/** `label` is the button's text, and `children` explain the consequence. Other props go to the button. */
export function ConfirmButton({ label, title, confirmLabel, onConfirm, children, ...attributes }) {
  const [isOpen, setIsOpen] = useState(false);
  return html`<button ...${attributes} onClick=${() => setIsOpen(true)}>${label}</button>
    ${isOpen &&
    html`<${ConfirmDialog} ...${{ title, confirmLabel, onConfirm }} onClose=${() => setIsOpen(false)}>${children}<//>`}`;
}
