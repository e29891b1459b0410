// The words and the sign at the top of the page, for each state of the run.

const CIRCLE = "M50 2a48 48 0 1 0 0 96 48 48 0 1 0 0-96z";
const OCTAGON = "M30 2h40l28 28v40L70 98H30L2 70V30z";
const TRIANGLE = "M50 2l50 92H0z";
const DIAMOND = "M50 0l50 50-50 50L0 50z";
const SQUARE = "M6 6h88v88H6z";
const WAVE = "M20 50h12l10-22 16 44 10-22h12";

// The word, the sign's outline and the mark within it.
export const STATES = {
  armed: ["PERMIT", CIRCLE, "M27 52l16 17 31-35"],
  stopped: ["STOP", OCTAGON, "M24 50h52"],
  alarm: ["ALARM", TRIANGLE, "M50 36v24M50 79v1"],
  inhibited: ["NO PERMIT", OCTAGON, "M35 35l30 30M65 35L35 65"],
  stale: ["STALE", DIAMOND, "M39 40a11 11 0 1 1 11 11v5M50 73v1"],
  connecting: ["CONNECTING", DIAMOND, "M32 50h1M50 50h1M67 50h1"],
  listening: ["LISTENING", SQUARE, WAVE],
  ended: ["ENDED", SQUARE, "M40 40h20v20H40zM50 40v20"],
  dataset: ["DATA SET", SQUARE, WAVE],
};

export const placeOf = (tags) => `hole ${tags.hole}, pulse ${tags.pulse}`;

// `feed` is "fresh", "unproven" (too early to tell) or "stale". Only a fresh feed shows a permit.
export function describe({ status, feed, silentS, problem, lastStop }) {
  const stopPlace = lastStop?.tags ? placeOf(lastStop.tags) : "no pulse yet";
  const stop = lastStop && `Last stop: ${lastStop.reason} (${stopPlace})`;
  if (feed === "stale") {
    const cause = problem ?? `Nothing from the run for ${silentS.toFixed(0)} s, and no end logged.`;
    return { state: "stale", reason: "permit unknown", detail: cause };
  }
  if (feed === "unproven") return { state: "connecting" };
  if (!status.settings) {
    return { state: "dataset", reason: "no run is logged here" };
  }
  if (status.end) {
    return { state: "ended", reason: "no permit", detail: stop ?? status.end.reason, mark: "REVIEW" };
  }
  const { state, reason, link, pedal } = status.now;
  const detail = link ? `Link down: ${link}` : pedal === false ? "Paused: the pedal is up" : "";
  const live = { state: state ?? "listening", reason, detail, mark: "LIVE" };
  switch (live.state) {
    case "listening":
      return { ...live, reason: "naming tissues only" };
    case "armed":
      return { ...live, reason: `may cut ${status.settings.allow.join(", ")}` };
    case "alarm":
      return { ...live, reason: "pulse without a permit", detail: `After: ${reason}` };
    case "stopped":
      return { ...live, detail: detail || (lastStop?.tags ? `At ${stopPlace}` : "") };
    default:
      return live;
  }
}
