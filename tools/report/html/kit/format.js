// Numbers as the terminal spells them; see Numbers.cpp and Bytes.cpp.

/** As printf, which rounds a tie to the even digit where `toFixed` rounds it up. */
function formatFixed(number, digits) {
  const tie = number.toFixed(digits + 30).match(/^(.*[02468])\.?50{29}$/);
  return tie ? tie[1] : number.toFixed(digits);
}

function withThreeDigits(number) {
  return formatFixed(number, number < 9.995 ? 2 : number < 99.95 ? 1 : 0);
}

/** "16,384". */
function formatInteger(number) {
  return String(Math.round(number)).replace(/\B(?=(\d{3})+$)/g, ",");
}

/** "1,024 tokens", "1 sample". */
function formatCount(count, noun, plural = `${noun}s`) {
  return `${formatInteger(count)} ${count === 1 ? noun : plural}`;
}

/** "850", "12.4k", "8.03B". */
function formatLarge(number) {
  if (Number.isInteger(number) && number < 1000) return String(number);
  let suffix = "";
  for (const larger of ["k", "M", "B", "T"]) {
    if (number < 999.5) break;
    number /= 1000;
    suffix = larger;
  }
  return withThreeDigits(number) + suffix;
}

/** "310 µs", "12.4 ms", "1.20 s". */
function formatSeconds(seconds) {
  if (seconds < 999.5e-6) return `${withThreeDigits(seconds * 1e6)} µs`;
  if (seconds < 0.9995) return `${withThreeDigits(seconds * 1e3)} ms`;
  return `${withThreeDigits(seconds)} s`;
}

/** "41%", "0.3%". */
function formatShare(fraction) {
  if (fraction > 0 && fraction < 0.0005) return "<0.1%";
  return `${formatFixed(100 * fraction, fraction < 0.0095 ? 1 : 0)}%`;
}

/** The largest binary unit that `bytes` holds, as its name and size. */
function findByteUnit(bytes) {
  const names = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.max(0, names.findLastIndex((_, index) => bytes >= 1024 ** index));
  return [names[power], 1024 ** power];
}

/** "78.8 GiB". It rounds up, so that a budget of what it says will do. */
function formatBytes(bytes) {
  const [name, unit] = findByteUnit(bytes);
  const steps = bytes / unit < 10 ? 100 : 10;
  // A size that was given as "129.4GiB" has been rounded to a byte.
  const least = unit > 1 ? bytes - 0.499 : bytes;
  return `${Math.ceil((least / unit) * steps) / steps} ${name}`;
}

/** "450 GB/s", in the decimal units that links are sold in. */
function formatRate(bytesPerSecond) {
  const names = ["B", "kB", "MB", "GB", "TB"];
  const power = Math.max(0, names.findLastIndex((_, index) => bytesPerSecond >= 1000 ** index));
  return `${Number(withThreeDigits(bytesPerSecond / 1000 ** power))} ${names[power]}/s`;
}

/** "0.0042", "3.50", "812", "1,204,000". */
function formatAmount(amount) {
  if (amount >= 999.5) return formatInteger(amount);
  return amount < 1 ? String(Number(amount.toPrecision(3))) : withThreeDigits(amount);
}

/** Four digits, as a loss needs: "5.549", "0.0003000", "65,536". */
function formatPrecisely(value) {
  return value >= 999.95 && value < 1e21 ? formatInteger(value) : value.toPrecision(4);
}

/** "623 days", "4.20 hours". */
function formatDays(days) {
  if (days >= 1) return `${formatAmount(days)} days`;
  const hours = 24 * days;
  return hours >= 1 ? `${formatAmount(hours)} hours` : `${formatAmount(60 * hours)} minutes`;
}

/** The formats that a figure may name. test/e2e/figures.py reads each of them back. */
const FORMATS = {
  amount: formatAmount,
  bytes: formatBytes,
  days: formatDays,
  integer: formatInteger,
  large: formatLarge,
  precise: formatPrecisely,
  rate: formatRate,
  seconds: formatSeconds,
  share: formatShare,
  text: String,
};
