// The forms that add to a subject's record: weights, care, and decisions.

import { sendCommand, sendQuery } from "./daemon.js";
import { createElement } from "./dom.js";
import {
  createInputField,
  createSelectField,
  createWeightField,
  openForm,
  parseGrams,
} from "./form.js";
import { adaptMessage } from "./format.js";
import { formatWeight } from "./slots.js";

/** @typedef {import("./api.js").Slot} Slot */
/** @typedef {{sessions: string[][], phases: string[], decisions: string[][]}} Choices */
/** @typedef {(slot: Slot, choices: Choices) => HTMLElement} FieldFactory */

const CARE_KINDS = [
  "health",
  "food",
  "water",
  "surgery",
  "analgesia",
  "medication",
  "catheter",
  "note",
  "death",
];

/**
 * Each kind of decision, by its name on the wire. Its form has `fields`, and then one for a reason.
 * @type {Record<string, {label: string, titlePrefix: string, fields: FieldFactory[]}>}
 */
export const DECISION_KINDS = {
  exclude: {
    label: "Exclude",
    titlePrefix: "Exclude a session of",
    fields: [createSessionField, createMeasureField],
  },
  include: {
    label: "Include",
    titlePrefix: "Undo the exclusions of a session of",
    fields: [createSessionField],
  },
  correct: {
    label: "Correct",
    titlePrefix: "Correct a session filed under",
    fields: [createSessionField, createActualSubjectField],
  },
  repeat: { label: "Repeat", titlePrefix: "Repeat a phase for", fields: [createPhaseField] },
  advance: { label: "Advance", titlePrefix: "End a phase for", fields: [createPhaseField] },
  accept: {
    label: "Accept edit",
    titlePrefix: "Accept the edits to the study of",
    fields: [createHoldDescription, createAfreshField],
  },
  unweigh: {
    label: "Unweigh",
    titlePrefix: "Withdraw the latest weight of",
    fields: [createWeightDescription],
  },
  withdraw: { label: "Withdraw", titlePrefix: "Withdraw", fields: [] },
  reinstate: { label: "Reinstate", titlePrefix: "Reinstate", fields: [] },
  undo: { label: "Undo", titlePrefix: "Undo a decision about", fields: [createDecisionField] },
};

/**
 * While the subject runs, the default is that session, which is the one that the operator means.
 * @type {FieldFactory}
 */
function createSessionField(slot, { sessions }) {
  const runningOptions = slot.state === "running" ? [["", "The one that is running"]] : [];
  return createSelectField("Session", "session", [...runningOptions, ...sessions]);
}

/** @type {FieldFactory} */
function createPhaseField(slot, { phases }) {
  const options = phases.map((phase) => [phase]);
  return createSelectField("Phase", "phase", options, slot.phase);
}

/** @type {FieldFactory} */
function createDecisionField(_slot, { decisions }) {
  return createSelectField("Decision", "decision", decisions);
}

function createMeasureField() {
  return createInputField("Only this measure", "measure", {
    required: false,
    placeholder: "the whole session",
  });
}

function createActualSubjectField() {
  return createInputField("Who really ran", "subject");
}

function createAfreshField() {
  return createSelectField("Its study is", "afresh", [
    ["", "The one that it has begun"],
    ["yes", "Another, which it begins afresh"],
  ]);
}

/** @param {Slot} slot */
function createHoldDescription(slot) {
  return createElement("p", { className: "plan" }, adaptMessage(slot.remark ?? ""));
}

/** @param {Slot} slot */
function createWeightDescription(slot) {
  return createElement("p", {}, formatWeight(slot));
}

/**
 * @param {string} subject
 * @param {object} command
 */
function sendSubjectCommand(subject, command) {
  return sendCommand({ decide: { subject, decision: command } });
}

/**
 * Opens the form that records a decision about the subject of `slot`.
 * @param {Slot} slot
 * @param {string} kind A key of `DECISION_KINDS`.
 */
export async function openDecisionForm(slot, kind) {
  const { subject, study } = slot;
  const { label, titlePrefix, fields } = DECISION_KINDS[kind];
  const choices = await sendQuery({ choices: { subject, study } });
  // The daemon reads whichever of these the kind of decision needs.
  const displayedValues = { study, seen: slot.hold, date: slot.weighed, grams: slot.weight_g };
  openForm({
    title: `${titlePrefix} ${subject}`,
    submitLabel: label,
    body: [
      ...fields.map((createField) => createField(slot, choices)),
      createInputField("Reason, for the record", "reason"),
    ],
    onSubmit: (values) => {
      const enteredValues = Object.fromEntries(Object.entries(values).filter(([, value]) => value));
      return sendSubjectCommand(subject, {
        record: kind,
        reason: "",
        ...displayedValues,
        ...enteredValues,
        afresh: Boolean(values.afresh),
      });
    },
  });
}

/**
 * Opens the form that records a weight. Submitting it again after an objection confirms the weight.
 * @param {string} subject
 */
export function openWeightForm(subject) {
  openForm({
    title: `Weigh ${subject}`,
    submitLabel: "Record",
    confirmLabel: "It is right: record it",
    body: [createWeightField("Weight in grams", { required: true })],
    onSubmit: ({ weight }, objections) =>
      sendSubjectCommand(subject, {
        record: "weigh",
        grams: parseGrams(weight),
        confirmed: objections.length > 0,
      }),
  });
}

/**
 * Opens the form that adds to the care record.
 * @param {string} subject
 */
export function openCareForm(subject) {
  const kindOptions = CARE_KINDS.map((kind) => [kind]);
  openForm({
    title: `Add to the care record of ${subject}`,
    submitLabel: "Record",
    body: [
      createSelectField("Kind", "kind", kindOptions),
      createInputField("What was done or seen, and by whom", "text"),
      createInputField("Date, if not today", "date", { required: false, type: "date" }),
    ],
    onSubmit: ({ kind, text, date }) =>
      sendSubjectCommand(subject, { record: "care", kind, text, date: date || null }),
  });
}
