// The commands to a session. Each targets the session that its tile showed when it was clicked.

import { sendCommand, sendQuery } from "./daemon.js";
import { createElement } from "./dom.js";
import { createInputField, createSelectField, openForm } from "./form.js";

/** @typedef {import("./api.js").SessionTarget} SessionTarget */

/**
 * Sends `control` to the session `target`.
 * @param {SessionTarget} target
 * @param {string | object} control
 */
export function controlSession(target, control) {
  return sendCommand({ control: { ...target, control } });
}

/** @param {SessionTarget} target */
function formatTarget({ subject, chamber }) {
  return `${subject} in chamber ${chamber}`;
}

/**
 * Delivers one free pellet, and returns a confirmation.
 * @param {SessionTarget} target
 */
export async function deliverPellet(target) {
  await controlSession(target, { give: null });
  return `Gave a free pellet to ${formatTarget(target)}`;
}

/**
 * Asks for confirmation, and then stops the session.
 * @param {SessionTarget} target
 */
export function openStopForm(target) {
  openForm({
    title: `Stop ${formatTarget(target)}?`,
    submitLabel: "Stop the session",
    isIrreversible: true,
    body: [createElement("p", {}, "The session ends now and cannot be resumed. Its log is kept.")],
    onSubmit: () => controlSession(target, "stop"),
  });
}

/**
 * Asks for a note, and adds it to the session's log.
 * @param {SessionTarget} target
 */
export function openNoteForm(target) {
  openForm({
    title: `Note on ${formatTarget(target)}`,
    submitLabel: "Add to the log",
    body: [createInputField("Note", "note")],
    onSubmit: async ({ note }) => {
      await controlSession(target, { note });
      return `Noted for ${formatTarget(target)}`;
    },
  });
}

/**
 * Asks for a parameter's new value, and sets it. Returns a message if there is no parameter.
 * @param {SessionTarget} target
 */
export async function openParameterForm(target) {
  const parameters = Object.entries(await sendQuery({ parameters: target }));
  if (parameters.length === 0) return "This protocol has no parameters";
  const options = parameters.map(([name, value]) => [name, `${name} (now ${value})`]);
  openForm({
    title: `Change a parameter for ${formatTarget(target)}`,
    submitLabel: "Change",
    body: [createSelectField("Parameter", "name", options), createInputField("New value", "value")],
    onSubmit: async ({ name, value }) => {
      await controlSession(target, { set: { name, value } });
      return `Changed ${name} to ${value} for ${formatTarget(target)}`;
    },
  });
}
