// Timers as promises.

export const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));
