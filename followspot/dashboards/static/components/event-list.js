// A list of events, each with its thumbnail, description and time. A click opens the event's clip.

import { describeEvent } from "../lib/event-text.js";
import { formatDateAndSecond, formatTime } from "../lib/format.js";
import { html } from "../lib/html.js";
import { useState } from "../vendor/hooks.js";
import { ClipDialog } from "./clip-player.js";
import { EmptyState } from "./common.js";
import { LazyImage } from "./lazy-image.js";

/** `onSelect`, if given, also receives the clicked event. `children` are extra list items at the end. */
export function EventList({ events, isLive, showsSource, emptyText = "No events yet.", onSelect, children }) {
  const [openEvent, setOpenEvent] = useState(null);

  function handleClick(event) {
    setOpenEvent(event);
    onSelect?.(event);
  }

  const list = html`<ul class="list events">
    ${events.map(
      (event) => html`<li key=${event.id}>
        <button class="row" aria-haspopup="dialog" onClick=${() => handleClick(event)}>
          <${LazyImage} class="thumbnail" path=${event.picture} alt="" />
          <span class="grow">
            ${describeEvent(event)}
            ${isLive && html`<small>${showsSource && `${event.source} · `}${formatDateAndSecond(event.utc)}</small>`}
          </span>
          ${!isLive && html`<small class="numeric">${formatTime(event.time, 1)}</small>`}
        </button>
      </li>`,
    )}
    ${children}
  </ul>`;
  return html`${events.length ? list : html`<${EmptyState}>${emptyText}<//>`}
    ${openEvent && html`<${ClipDialog} event=${openEvent} onClose=${() => setOpenEvent(null)} />`}`;
}
