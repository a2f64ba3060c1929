// What a job's state does not show: its sources' warnings, and events that receivers do not have.

import { formatCount, formatMessage } from "../lib/format.js";
import { html } from "../lib/html.js";

const MAX_LISTED_WARNINGS = 10;

const Notice = ({ isError, children }) =>
  html`<p class=${isError ? "notice error-message" : "notice"} role="status">${children}</p>`;

/** Return the phrases for the undelivered and refused events of a job or a receiver. */
function describeBacklog({ undelivered_events: undeliveredCount, refused_events: refusedCount }) {
  return [
    undeliveredCount > 0 && `${formatCount(undeliveredCount, "event")} not delivered yet`,
    refusedCount > 0 && `${formatCount(refusedCount, "event")} refused`,
  ].filter(Boolean);
}

/** One line of counts, for the list of jobs. Renders nothing if all are 0. */
export function JobNoticeSummary({ job }) {
  const isIncomplete = job.warnings.some((warning) => warning.incomplete);
  const informationalCount = job.warnings.filter((warning) => !warning.incomplete).length;
  const phrases = [
    isIncomplete && "Incomplete result",
    informationalCount > 0 && formatCount(informationalCount, "warning"),
    ...describeBacklog(job),
  ].filter(Boolean);
  return phrases.length > 0 && html`<${Notice}>${phrases.join(" · ")}<//>`;
}

/** Every notice in full. The selected `source` comes first, and `shownError` is not repeated. */
export function JobNotices({ job, source, shownError }) {
  const otherWarnings = job.warnings.filter((warning) => warning.source !== source.name);
  const listedWarnings = [
    ...source.warnings.filter(({ message }) => !shownError?.includes(message)),
    ...otherWarnings.slice(0, MAX_LISTED_WARNINGS),
  ];
  const omittedCount = otherWarnings.length - MAX_LISTED_WARNINGS;
  return html`${listedWarnings.map(
      ({ source: sourceName, message, incomplete }) => html`<${Notice} isError=${incomplete}>
        ${job.sources.length > 1 && html`<strong>${sourceName}: </strong>`}
        ${formatMessage(incomplete ? `Incomplete result: ${message}` : message)}
      <//>`,
    )}
    ${omittedCount > 0 && html`<${Notice}>Other sources have ${formatCount(omittedCount, "more warning")}.<//>`}
    ${job.receivers.map((receiver) => {
      const backlog = describeBacklog(receiver).join(", ");
      const reason = receiver.error ? `: ${receiver.error}` : "";
      return backlog && html`<${Notice}><strong>${receiver.type} ${receiver.address}</strong> has ${backlog}${reason}<//>`;
    })}`;
}
