// Numbers and times, as people read them.

/** @param {number} usd */
export const dollars = (usd) => "$" + usd.toFixed(usd > 0 && usd < 0.01 ? 4 : 2);

/** @param {number} size */
export function bytes(size) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(size, 1)) / 10));
  return `${Number((size / 1024 ** power).toFixed(1))} ${["B", "KB", "MB", "GB"][power]}`;
}

/** @param {string} time */
export const moment = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

/** Such as "5 min ago" or "in 2 days". @param {string} time */
export function relative(time) {
  const minutes = (Date.parse(time) - Date.now()) / 60_000;
  const size = Math.round(Math.abs(minutes));
  if (size === 0) return minutes > 0 ? "in a moment" : "just now";
  if (size > 30 * 1440) return new Date(time).toLocaleDateString(undefined, { dateStyle: "medium" });
  const span = size < 60 ? `${size} min` : size < 2880 ? `${Math.round(size / 60)} h` : `${Math.round(size / 1440)} days`;
  return minutes > 0 ? `in ${span}` : `${span} ago`;
}
