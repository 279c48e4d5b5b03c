/** JSON that keeps every digit: an id or an amount over 2^53 must be shown, and sent back, as it is. */

export function parse(text) {
  const isHuge = (value) => typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return JSON.parse(text, (key, value, context) => (isHuge(value) ? JSON.rawJSON(context.source) : value));
}
