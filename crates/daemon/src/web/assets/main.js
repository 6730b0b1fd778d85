// The page's entry point, which polls the daemon and updates the views.

import { sendQuery } from "./daemon.js";
import { ACTION_EVENT, createButton, getElement, restoreFocus, setText } from "./dom.js";
import { adaptMessage, formatError } from "./format.js";
import { refreshFeeders, renderMaintenance } from "./maintenance.js";
import { compareSquads } from "./slots.js";
import { openSquadForm } from "./start.js";
import { ChamberTile, listAlarms } from "./tile.js";
import { createStudyTables } from "./today.js";

/** @typedef {import("./api.js").ChamberStatus} ChamberStatus */

const RACK_POLL_INTERVAL_MS = 400;
const SCHEDULE_POLL_INTERVAL_MS = 60_000;
const STATUS_TIMEOUT_MS = 4000;
/** The window event that makes the next poll of the rack happen immediately. */
const POLL_NOW_EVENT = "changed";
const VIEW_IDS = ["rack", "today"];

/** @type {Map<string, ChamberTile>} */
let tiles = new Map();
/** @type {import("./api.js").Slot[]} */
let slots = [];
/** The JSON of the schedule that is displayed. */
let renderedScheduleJson = "";
/** The result of `computeScheduleKey` when the schedule was last requested. */
let scheduleKey = "";
let scheduleRequestCount = 0;

/** Requests the day's schedule, and renders it if it has changed and no later request was sent. */
async function refreshSchedule() {
  refreshFeeders();
  scheduleRequestCount += 1;
  const requestNumber = scheduleRequestCount;
  // `pollRack` reports a lost connection, and the previous schedule remains, greyed out.
  const schedule = await sendQuery("today").catch(() => null);
  if (!schedule || requestNumber !== scheduleRequestCount) return;
  const scheduleJson = JSON.stringify(schedule);
  if (scheduleJson === renderedScheduleJson) return;
  renderedScheduleJson = scheduleJson;
  slots = schedule.subjects;

  const problems = [...schedule.faults, ...schedule.problems];
  setText(getElement("faults"), adaptMessage(problems.join("\n")));
  const focusedElement = document.activeElement;
  const focusedRow = focusedElement?.closest("tr");
  getElement("today").replaceChildren(...createStudyTables(slots));
  restoreFocus(focusedElement, focusedRow);
  dispatchEvent(new Event(POLL_NOW_EVENT));
}

/**
 * Returns a string that changes whenever the schedule may have changed.
 * @param {import("./api.js").RackStatus} rack
 */
function computeScheduleKey(rack) {
  const sessions = rack.chambers.map(({ session, armed, last }) => [
    session?.folder,
    armed?.folder,
    last?.folder,
    last?.sealed,
  ]);
  return JSON.stringify([rack.revision, sessions]);
}

/**
 * Shows the number of chambers in each state, and which have alarms, also in the window's title.
 * @param {ChamberStatus[]} chambers
 */
function renderHeader(chambers) {
  const stateCounts = [];
  for (const [state, members] of Map.groupBy(chambers, (status) => status.state)) {
    stateCounts.push(`${members.length} ${state}`);
  }
  setText(getElement("census"), stateCounts.join(" · "));

  const alarmedChambers = [];
  for (const status of chambers) {
    const hasFailedStart = status.reminders.some((reminder) => reminder.unstarted);
    if (listAlarms(status).length > 0 || hasFailedStart) alarmedChambers.push(status.chamber);
  }
  const hasAlarm = alarmedChambers.length > 0;
  const names = alarmedChambers.join(", ");
  setText(getElement("alarms"), hasAlarm ? `Alarm in chamber ${names}` : "");
  document.title = hasAlarm ? `ALARM ${names} · Operant` : "Operant";
}

/**
 * Recreates the tiles if the rack's list of chambers has changed.
 * @param {ChamberStatus[]} chambers
 */
function ensureTiles(chambers) {
  const names = chambers.map((status) => status.chamber);
  if (names.join("\n") === [...tiles.keys()].join("\n")) return;
  tiles = new Map(names.map((name) => [name, new ChamberTile(name)]));
  getElement("rack").replaceChildren(...Array.from(tiles.values(), (tile) => tile.element));
}

/** Requests the rack's status and renders it. Throws if the daemon does not respond. */
async function refreshRack() {
  /** @type {[import("./api.js").RackStatus, (import("./api.js").CumulativeRecord | null)[]]} */
  const [rack, records] = await Promise.all([
    sendQuery("status", STATUS_TIMEOUT_MS),
    sendQuery("traces", STATUS_TIMEOUT_MS),
  ]);
  ensureTiles(rack.chambers);

  // The schedule is read from the disk, so it is requested only when it may have changed.
  const currentKey = computeScheduleKey(rack);
  if (currentKey !== scheduleKey) refreshSchedule();
  scheduleKey = currentKey;

  const dueSlots = slots.filter((slot) => slot.state === "due").sort(compareSquads);
  for (const [index, status] of rack.chambers.entries()) {
    const chamberSlots = dueSlots.filter((slot) => slot.chamber === status.chamber);
    tiles.get(status.chamber)?.update(status, records[index], chamberSlots);
  }
  // Drawing measures the canvas, so it waits until every tile has been updated.
  for (const tile of tiles.values()) tile.drawRecord();
  renderHeader(rack.chambers);
  renderMaintenance(rack.second_copy);
}

/** Refreshes the rack after each interval or `POLL_NOW_EVENT`. Never returns. */
async function pollRack() {
  while (true) {
    const nextPoll = Promise.withResolvers();
    addEventListener(POLL_NOW_EVENT, nextPoll.resolve);
    try {
      await refreshRack();
      setText(getElement("connection"), "");
    } catch (error) {
      const message = `${formatError(error)} Nothing here is up to date. Trying again…`;
      setText(getElement("connection"), message);
      document.title = "NO CONNECTION · Operant";
      scheduleKey = "";
    }
    setTimeout(nextPoll.resolve, RACK_POLL_INTERVAL_MS);
    await nextPoll.promise;
    removeEventListener(POLL_NOW_EVENT, nextPoll.resolve);
  }
}

/** @param {string} selectedId One of `VIEW_IDS`. */
function selectView(selectedId) {
  for (const viewId of VIEW_IDS) {
    getElement(viewId).hidden = viewId !== selectedId;
    getElement(`show-${viewId}`).ariaPressed = String(viewId === selectedId);
  }
  dispatchEvent(new Event(ACTION_EVENT));
}

async function openReports() {
  open(await sendQuery("reports"), "_blank", "noopener");
}

for (const viewId of VIEW_IDS) {
  getElement(`show-${viewId}`).onclick = () => selectView(viewId);
}
getElement("show-today").after(createButton("Reports", openReports));
getElement("alarms").after(createButton("Start a squad", openSquadForm, "primary"));
addEventListener(ACTION_EVENT, () => {
  dispatchEvent(new Event(POLL_NOW_EVENT));
  refreshSchedule();
});
setInterval(refreshSchedule, SCHEDULE_POLL_INTERVAL_MS);
pollRack();
