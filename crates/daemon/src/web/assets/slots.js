// Formats a slot, which is one subject's entry in the day's schedule.

import { isToday } from "./format.js";

/**
 * Returns the phase, session number and treatment, as in "baseline, session 3 of 10, saline".
 * @param {import("./api.js").Slot} slot
 */
export function formatPhase(slot) {
  let text = slot.phase ?? "";
  if (slot.session) {
    text += `, session ${slot.session}`;
    if (slot.sessions) text += ` of ${slot.sessions}`;
  }
  if (slot.treatment) text += `, ${slot.treatment}`;
  return text;
}

/**
 * Returns the latest weight, with its date unless that is today, and the target weight.
 * @param {import("./api.js").Slot} slot
 */
export function formatWeight(slot) {
  const parts = [];
  if (slot.weight_g) {
    // A date without a time would be parsed as UTC, and could fall on another local day.
    const date = new Date(`${slot.weighed}T12:00`);
    const dateText = date.toLocaleDateString([], { day: "numeric", month: "short" });
    parts.push(isToday(date) ? `${slot.weight_g} g` : `${slot.weight_g} g (${dateText})`);
  }
  if (slot.target_g) parts.push(`target ${slot.target_g} g`);
  if (slot.underweight) parts.push("UNDERWEIGHT");
  return parts.join(", ");
}

/**
 * Orders slots by squad number, with those in no squad first.
 * @param {import("./api.js").Slot} left
 * @param {import("./api.js").Slot} right
 */
export function compareSquads(left, right) {
  return (left.squad ?? 0) - (right.squad ?? 0);
}
