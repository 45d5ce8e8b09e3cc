// Put in front of each widget's own module.

function add(parent, tag, className = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.className = className;
  return child;
}

const UNITS = [
  [365.25 * 86400, "years"],
  [86400, "days"],
  [3600, "hours"],
  [60, "min"],
  [1, "s"],
  [1e-3, "ms"],
  [1e-6, "µs"],
];

function amount(value, digits = 2) {
  if (value >= 1e12 || (value && value < 1e-3)) return value.toExponential(1);
  const precision = value < 10 ** digits ? { maximumSignificantDigits: digits } : { maximumFractionDigits: 0 };
  return value.toLocaleString("en", precision);
}

function duration(seconds) {
  if (!seconds) return "–"; // not measured yet
  const [size, unit] = UNITS.find(([size]) => seconds >= (size > 1 ? 2 * size : size)) ?? UNITS.at(-1);
  return `${amount(seconds / size)} ${unit}`;
}
