// Numbers, times and code names as the page shows them.

const CLOCK_FORMATS = [{}, { second: "2-digit" }].map(
  (options) =>
    new Intl.DateTimeFormat([], {
      hour: "2-digit",
      minute: "2-digit",
      hourCycle: "h23",
      ...options,
    }),
);

const SIGNALS = new Map([
  ["eda", { title: "Skin conductance", unit: "µS", digits: 2, minSpan: 0.1 }],
  ["ecg", { title: "Heart (ECG)", minSpan: 0.2 }],
  ["eeg", { title: "Brain (EEG)", minSpan: 20 }],
  ["ppg", { title: "Pulse (PPG)" }],
  ["acc", { title: "Movement", minSpan: 0.5 }],
  ["temp", { title: "Skin temperature", unit: "°C", digits: 1, minSpan: 0.5 }],
  ["ibi", { title: "Beat intervals", unit: "s", digits: 2, minSpan: 0.2 }],
  ["hr", { title: "Heart rate (device)", unit: "bpm", digits: 0, minSpan: 10 }],
]);

const TERMS = new Map(
  Object.entries({
    nSCR: "Number of sweat responses",
    SumAmpSCR: "Total size of responses",
    MaxAmpSCR: "Largest response",
    PhasicMean: "Average fast activity",
    PhasicStd: "Variation of fast activity",
    TonicMean: "Skin conductance level",
    TonicStd: "Variation of the level",
    TonicSlope: "Trend of the level",
    EDASymp: "Strength of 4 to 22 s waves",
    TotalRise: "Total rise",
    TotalFall: "Total fall",
    LateRise: "Recent rise",
    RiseShare: "Time spent rising",
    "heart.RecentRate": "Heart rate, last 10 s",
    "heart.Rate": "Heart rate, last minute",
    "heart.RateDeviation": "Variation of heart rate",
    "ecg.MeanNN": "Time between heartbeats",
    "ecg.RMSSD": "Beat-to-beat variability",
    "ecg.SDNN": "Overall heart variability",
    // The groups of `contributions`.
    responses: "Sweat responses",
    level: "Skin conductance level",
    trend: "Skin conductance trend",
    heart_rate: "Heart rate",
    heart_variability: "Heart rate variability",
    waveform: "Shape of the signal",
    kernel: "Overall pattern",
    intercept: "Starting point",
    // The prefixes of other features.
    eda: "Skin conductance",
    heart: "Heart rate",
    ecg: "Heart rhythm",
    eeg: "Brain activity",
    acc: "Movement",
    temp: "Skin temperature",
  }),
);

export const getSignalStyle = (kind) => SIGNALS.get(kind) ?? { title: kind.toUpperCase() };

/** Return plain words for a feature or a group of features. */
export const describeTerm = (name) => TERMS.get(name) ?? TERMS.get(name.split(".")[0]) ?? name;

export const formatNumber = (value, digits, unit = "") =>
  value == null ? "" : `${value.toFixed(digits)}${unit && ` ${unit}`}`;

export const formatPercent = (fraction) =>
  fraction == null ? "" : `${Math.round(100 * fraction)}%`;

export const formatClock = (unixSeconds, hasSeconds = true) =>
  CLOCK_FORMATS[Number(hasSeconds)].format(1000 * unixSeconds);

export function formatDuration(seconds) {
  seconds = Math.max(Math.floor(seconds), 0);
  const minutes = Math.floor(seconds / 60);
  if (minutes >= 60) return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
  return minutes ? `${minutes} min ${seconds % 60} s` : `${seconds} s`;
}

export const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

export const capitalize = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const formatEstimateName = (model, label) =>
  label == null || label === model ? model : `${label} (${model})`;

export function formatStatus({ level, ready_in_s }) {
  if (ready_in_s != null) return `Ready in ${Math.ceil(ready_in_s)} s`;
  return { stale: "No signal", trouble: "Check", waiting: "Waiting", ok: "Live" }[level];
}

export const needsAttention = ({ level }) => level === "stale" || level === "trouble";
