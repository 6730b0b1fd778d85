// The banner that warns of low hoppers and of problems with the backup.

import { sendQuery } from "./daemon.js";
import { getElement, setText } from "./dom.js";
import { formatIdentifier } from "./format.js";

/** A hopper is low once its level at the last refill has fallen by this factor. */
const LOW_LEVEL_DIVISOR = 10;

/** @type {import("./api.js").FeederStatus[]} */
let feeders = [];

/** Requests the hopper levels. On a failure, which `pollRack` reports, the previous ones remain. */
export async function refreshFeeders() {
  feeders = await sendQuery("hoppers").catch(() => feeders);
}

/**
 * Shows the warnings for `backup` and for the latest hopper levels.
 * @param {import("./api.js").BackupStatus | null} backup
 */
export function renderMaintenance(backup) {
  const warnings = [];
  if (backup?.error) warnings.push(`The second copy is failing: ${backup.error}.`);
  if (backup?.same_disk) warnings.push("The second copy is on the same disk as the data.");
  for (const { chamber, device, pellets: refillCount, left: remainingCount } of feeders) {
    if (remainingCount === null || refillCount === null) continue;
    if (remainingCount > refillCount / LOW_LEVEL_DIVISOR) continue;
    const level = formatLevel(remainingCount);
    warnings.push(`Chamber ${chamber}: the ${formatIdentifier(device)} ${level}.`);
  }
  setText(getElement("maintenance"), warnings.join(" "));
}

/** @param {number} pelletCount */
function formatLevel(pelletCount) {
  if (pelletCount <= 0) return "is empty";
  return pelletCount === 1 ? "has 1 pellet left" : `has ${pelletCount} pellets left`;
}
