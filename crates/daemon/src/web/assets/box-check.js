// The forms that test an empty chamber: the box check, and manual operation of one output.

import { controlSession } from "./controls.js";
import { sendCommand, sendQuery } from "./daemon.js";
import { createElement } from "./dom.js";
import { createInputField, createSelectField, openForm } from "./form.js";
import { formatIdentifier, isToday } from "./format.js";

const MONITOR_DURATION_S = 120;
/** The subject that the daemon gives to a session of manual operation. */
const MANUAL_SUBJECT = "by hand";

/**
 * Asks for confirmation, and then starts a box check.
 * @param {string} chamber
 */
export function openBoxCheckForm(chamber) {
  const instructions =
    "The chamber must be empty. Each output is worked in turn, and then each input is waited for.";
  openForm({
    title: `Test chamber ${chamber}`,
    submitLabel: "Begin the test",
    body: [createElement("p", {}, instructions)],
    onSubmit: () => sendCommand({ test: { chamber } }),
  });
}

/**
 * Opens a form that drives one output at a time. Closing it stops the latest such session.
 * @param {string} chamber
 * @param {HTMLElement} inputReadout The state of the inputs, which the chamber's tile updates.
 */
export async function openManualOutputForm(chamber, inputReadout) {
  /** @type {[string, string | null][]} */
  const outputs = await sendQuery({ outputs: { chamber } });
  const options = outputs.map(([name, kind]) => [
    name,
    `${formatIdentifier(name)} (${kind ?? "output"})`,
  ]);
  let sessionDirectory = "";
  openForm({
    title: `Work chamber ${chamber} by hand`,
    submitLabel: "Work it",
    staysOpen: true,
    body: [
      createElement("p", {}, "The chamber must be empty. Everything is logged."),
      createSelectField("Output", "device", [["", "None: only watch the inputs"], ...options]),
      createInputField("For how long (optional)", "length", {
        required: false,
        placeholder: "as in 2 s",
      }),
      inputReadout,
    ],
    onSubmit: async ({ device, length }) => {
      const request = {
        chamber,
        device: device || null,
        length: length || null,
        watch_s: MONITOR_DURATION_S,
      };
      const startedTest = await sendCommand({ work: request });
      sessionDirectory = startedTest.folder;
    },
    onClose: () => {
      if (!sessionDirectory) return;
      const target = { chamber, subject: MANUAL_SUBJECT, session: sessionDirectory };
      // A failure is ignored, because the session may already have ended.
      controlSession(target, "stop").catch(() => {});
    },
  });
}

/**
 * Returns whether the chamber's latest box check was today, and passed.
 * @param {import("./api.js").ChamberStatus} status
 */
export function hasPassedBoxCheckToday({ tested: boxCheck }) {
  if (!boxCheck) return false;
  return boxCheck.failures.length === 0 && isToday(new Date(boxCheck.started));
}
