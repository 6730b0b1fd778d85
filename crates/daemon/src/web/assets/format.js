// Formats the daemon's values and messages for display.

/**
 * Adapts a command-line message to the page: removes quoted source, and names buttons for commands.
 * @param {string} message
 */
export function adaptMessage(message) {
  return message
    .replace(/\n *\d* \| .*/g, "")
    .replace(/\n *= /g, "\n")
    .replace("add --afresh", "begin it afresh")
    .replace("`operant status`", "its tile")
    .replace(
      /`operant (\w)(\w+)[^`]*`/g,
      (_, initial, rest) => `“${initial.toUpperCase()}${rest}”`,
    );
}

/**
 * Returns the message of `error`, adapted to the page.
 * @param {unknown} error
 */
export function formatError(error) {
  return adaptMessage(error instanceof Error ? error.message : String(error));
}

/**
 * Returns `identifier` with spaces in place of underscores.
 * @param {string} identifier
 */
export function formatIdentifier(identifier) {
  return identifier.replaceAll("_", " ");
}

/**
 * Formats `seconds` as m:ss or h:mm:ss.
 * @param {number} seconds
 */
export function formatDuration(seconds) {
  const timeOfDay = new Date(seconds * 1000).toISOString().slice(11, 19);
  return timeOfDay.replace(/^0(0:0?)?/, "");
}

/**
 * Joins `parts` with `separator`, omitting those that are empty or absent.
 * @param {unknown[]} parts
 * @param {string} separator
 */
export function joinNonEmpty(parts, separator) {
  return parts.filter(Boolean).join(separator);
}

/**
 * Returns whether `date` is on the current local day.
 * @param {Date} date
 */
export function isToday(date) {
  return date.toDateString() === new Date().toDateString();
}
