// A bar for each target, with the intervals in which it was lost. The list is virtualized:
// only the rows in view are rendered. All times are in seconds.

import { formatTargetName, formatTime, getTargetColor } from "../lib/format.js";
import { html } from "../lib/html.js";
import { useState } from "../vendor/hooks.js";
import { EmptyState, TargetSwatch } from "./common.js";

const ROW_HEIGHT = 30;
const VISIBLE_ROW_COUNT = 9;
const OVERSCAN_ROW_COUNT = 2;
// One more row covers a scroll offset that is not a whole number of rows.
const RENDERED_ROW_COUNT = VISIBLE_ROW_COUNT + 2 * OVERSCAN_ROW_COUNT + 1;
const MAX_INTERVALS_PER_BAR = 400;
const TICK_FRACTIONS = [0, 0.25, 0.5, 0.75, 1];

/** Return `{ since, until }` intervals, merging the [since, until] pairs that are under `minGap` apart. */
function mergeIntervals(pairs, minGap) {
  const intervals = [];
  for (const [since, until] of pairs) {
    const previous = intervals.at(-1);
    if (previous && since - previous.until < minGap) previous.until = until;
    else intervals.push({ since, until });
  }
  return intervals;
}

function TimelineRow({ target, duration, time, isSelected, onSeek, onSelect }) {
  const name = formatTargetName(target.name);
  const NameTag = onSelect ? "button" : "span";
  const formatPercent = (seconds) => `${(100 * seconds) / (duration || 1)}%`;
  const getIntervalStyle = ({ since, until }) => ({ left: formatPercent(since), width: formatPercent(until - since) });
  const lostIntervals = mergeIntervals(target.lost, duration / MAX_INTERVALS_PER_BAR);

  function handleClick(event) {
    const bounds = event.currentTarget.getBoundingClientRect();
    // A click from the keyboard has no coordinates.
    const isPointerClick = event.detail > 0;
    onSelect?.(target.name);
    onSeek?.(isPointerClick ? ((event.clientX - bounds.left) / bounds.width) * duration : target.since);
  }

  return html`<li style=${{ height: `${ROW_HEIGHT}px` }}>
    <${NameTag} class="name" title=${name} aria-pressed=${onSelect && isSelected} onClick=${() => onSelect?.(target.name)}>
      <${TargetSwatch} name=${target.name} />${name}
    <//>
    <button class="timeline-bar" onClick=${handleClick}
      aria-label="${name}: ${formatTime(target.since)} to ${formatTime(target.until)}, lost ${target.lost.length} times">
      <i style=${{ ...getIntervalStyle(target), background: getTargetColor(target.name) }} />
      ${lostIntervals.map((interval) => html`<i class="lost" style=${getIntervalStyle(interval)} />`)}
      ${onSeek && html`<b style=${{ left: formatPercent(time) }} />`}
    </button>
  </li>`;
}

export function Timeline({ targets, duration, time, selectedName, onSeek, onSelect }) {
  const [scrollTop, setScrollTop] = useState(0);
  if (!targets.length) return html`<${EmptyState}>No target was followed.<//>`;
  const firstIndex = Math.max(Math.floor(scrollTop / ROW_HEIGHT) - OVERSCAN_ROW_COUNT, 0);
  const tickDecimals = duration < 30 ? 1 : 0;
  return html`<div class="timeline" style=${{ maxHeight: `${VISIBLE_ROW_COUNT * ROW_HEIGHT}px` }}
      onScroll=${(event) => setScrollTop(event.target.scrollTop)}>
      <ul style=${{ height: `${targets.length * ROW_HEIGHT}px`, paddingTop: `${firstIndex * ROW_HEIGHT}px` }}>
        ${targets
          .slice(firstIndex, firstIndex + RENDERED_ROW_COUNT)
          .map((target) => html`<${TimelineRow} key=${target.name} ...${{ target, duration, time, onSeek, onSelect }}
            isSelected=${target.name === selectedName} />`)}
      </ul>
    </div>
    <div class="axis numeric">
      ${TICK_FRACTIONS.map((fraction) => html`<small>${formatTime(fraction * duration, tickDecimals)}</small>`)}
    </div>`;
}
