// The page's clock. It is a worker, since a browser runs the timers of a tab in the background only once a minute,
// and such a tab would miss the end of the study.

setInterval(() => postMessage(null), 2000);
