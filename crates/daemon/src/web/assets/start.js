// The forms that start or arm one session, or a squad.

import { sendCommand, sendQuery } from "./daemon.js";
import { createElement, showToast } from "./dom.js";
import {
  createInputField,
  createSelectField,
  createWeightField,
  openForm,
  parseGrams,
} from "./form.js";
import { joinNonEmpty } from "./format.js";
import { compareSquads, formatPhase, formatWeight } from "./slots.js";

/** @typedef {import("./api.js").Slot} Slot */
/** @typedef {import("./form.js").FormValues} FormValues */

/**
 * Parses parameter settings. Throws if one is not of the form NAME=VALUE.
 * @param {string} text For example, `vi_a=30 s, vi_b=1 min`.
 */
function parseSettings(text) {
  const settings = [];
  for (const assignment of text.split(/[,; ]+(?=\w+ *=)/)) {
    if (!assignment) continue;
    const match = assignment.match(/^(\w+) *= *(.+)$/);
    if (!match) throw new Error(`Write “${assignment}” as NAME=VALUE.`);
    settings.push({ name: match[1], value: match[2], from: "the page" });
  }
  return settings;
}

/**
 * @param {string} subject
 * @param {string[]} warnings
 */
function showWarnings(subject, warnings) {
  for (const warning of warnings) showToast(`${subject}: ${warning}`, "warning");
}

/** The fields that choose what starts a session. */
class TriggerFields {
  #switchSection = createElement(
    "fieldset",
    {},
    createInputField("The switch’s name in the wiring", "device"),
  );
  elements = [
    createSelectField("Begin", "when", [
      ["", "At once"],
      ["response", "On the animal’s first response"],
      ["switch", "On a start switch"],
    ]),
    this.#switchSection,
  ];

  /**
   * Shows the field for the switch's name only if `values` chooses a switch.
   * @param {FormValues} values
   */
  updateVisibility(values) {
    setSectionEnabled(this.#switchSection, values.when === "switch");
  }
}

/**
 * Returns the trigger that the `TriggerFields` in `values` choose, or null to start at once.
 * @param {FormValues} values
 */
function readTrigger(values) {
  if (values.when === "switch") return values.device;
  return values.when || null;
}

/**
 * Shows or hides `section`. A hidden one is disabled, so that it is neither validated nor submitted.
 * @param {HTMLFieldSetElement} section
 * @param {boolean} isEnabled
 */
function setSectionEnabled(section, isEnabled) {
  section.disabled = !isEnabled;
  section.hidden = !isEnabled;
}

/** Opens the form that starts a squad. Returns a message if none is due. */
export async function openSquadForm() {
  /** @type {{subjects: Slot[], faults: string[]}} */
  const { subjects: slots, faults } = await sendQuery("today");
  const dueSlots = slots.filter((slot) => slot.state === "due" && slot.squad !== null);
  if (dueSlots.length === 0) {
    if (faults.length > 0) throw new Error(["No squad can start.", ...faults].join("\n"));
    return "No squad is due";
  }
  const squads = Map.groupBy(
    dueSlots.toSorted(compareSquads),
    (slot) => `Squad ${slot.squad} of ${slot.study}`,
  );
  const squadOptions = Array.from(squads.keys(), (name) => [name]);
  const triggerFields = new TriggerFields();
  const preview = createElement("p", { className: "plan" });
  openForm({
    title: "Start a squad",
    submitLabel: "Start",
    body: [createSelectField("Squad", "squad", squadOptions), preview, ...triggerFields.elements],
    onChange: (values) => {
      triggerFields.updateVisibility(values);
      const members = squads.get(values.squad) ?? [];
      const assignments = members.map((slot) => `${slot.subject}\u00a0in\u00a0${slot.chamber}`);
      preview.textContent = assignments.join(", ");
    },
    onSubmit: (values) => startSquad(squads.get(values.squad) ?? [], readTrigger(values)),
  });
}

/**
 * Starts or arms the squad of `members`. Throws an error that lists any who were refused.
 * @param {Slot[]} members
 * @param {string | null} trigger
 */
async function startSquad(members, trigger) {
  const { squad, study } = members[0];
  const subjects = members.map((slot) => slot.subject);
  const attempts = await sendCommand({ squad: { squad, study, subjects, on: trigger } });
  const refusals = [];
  for (const { subject, started, armed, refused } of attempts) {
    if (refused) refusals.push(`${subject}: ${refused}`);
    else showWarnings(subject, (started ?? armed).warnings);
  }
  if (refusals.length === 0) return;
  const startedCount = attempts.length - refusals.length;
  const summary = `${startedCount} of ${attempts.length} started. Start each of the rest from its own tile.`;
  throw new Error([summary, ...refusals].join("\n\n"));
}

/**
 * Returns a field that offers `nextSubject`, and then the subjects of the other `slots` in order.
 * @param {Slot[]} slots
 * @param {string | undefined} nextSubject
 */
function createSubjectField(slots, nextSubject) {
  const options = slots.map((slot) => [
    slot.subject,
    `${slot.subject} (${slot.state}, chamber ${slot.chamber ?? "any"})`,
  ]);
  const nextIndex = slots.findIndex((slot) => slot.subject === nextSubject);
  if (nextIndex >= 0) options.unshift(...options.splice(nextIndex, 1));
  options.push(["", "Another subject, outside the studies"]);
  const field = createSelectField("Subject", "member", options);
  field.hidden = slots.length === 0;
  return field;
}

/**
 * Returns `slots` with those that are due first, then those of `chamber`, and then by squad.
 * @param {Slot[]} slots
 * @param {string} chamber
 */
function sortByRelevance(slots, chamber) {
  return slots.toSorted(
    (left, right) =>
      Number(right.state === "due") - Number(left.state === "due") ||
      Number(right.chamber === chamber) - Number(left.chamber === chamber) ||
      compareSquads(left, right),
  );
}

/**
 * Returns the fields for a subject that is in no study.
 * @param {string[]} protocolNames
 */
function createUnenrolledSection(protocolNames) {
  const protocolOptions = [["", "Choose one"], ...protocolNames.map((name) => [name])];
  return createElement(
    "fieldset",
    {},
    createInputField("Subject’s name", "subject"),
    createSelectField("Protocol", "protocol", protocolOptions),
    createInputField("Parameters (optional)", "settings", {
      required: false,
      placeholder: "name=value, name=value",
    }),
  );
}

/**
 * Returns what the subject of `slot` would run, with its weight and warnings.
 * @param {Slot} slot
 */
function formatPreview(slot) {
  const parts = [formatPhase(slot), slot.protocol, ...slot.settings, formatWeight(slot)];
  return joinNonEmpty([...parts, ...(slot.warnings ?? [])], " · ");
}

/**
 * Returns the available protocols. On a failure it returns none, since a study's subject needs none.
 * @returns {Promise<{name: string, text: string}[]>}
 */
function fetchProtocols() {
  return sendQuery("protocols").catch((error) => {
    showToast(error.message, "bad");
    return [];
  });
}

/**
 * Opens the form that starts one session in `chamber`.
 * @param {string} chamber
 * @param {string | undefined} nextSubject The subject that the chamber's tile showed as next.
 */
export async function openStartForm(chamber, nextSubject) {
  const [schedule, protocols] = await Promise.all([sendQuery("today"), fetchProtocols()]);
  const slots = sortByRelevance(schedule.subjects, chamber);
  const protocolNames = protocols.map(({ name }) => name.replace(/^.*\/|\.toml$/g, ""));
  const preview = createElement("p", { className: "plan" });
  const unenrolledSection = createUnenrolledSection(protocolNames);
  const triggerFields = new TriggerFields();
  openForm({
    title: `Start chamber ${chamber}`,
    submitLabel: "Start",
    body: [
      createSubjectField(slots, nextSubject),
      preview,
      unenrolledSection,
      createWeightField("Weight in grams (optional)", { required: false }),
      ...triggerFields.elements,
    ],
    onChange: (values) => {
      triggerFields.updateVisibility(values);
      const selectedSlot = slots.find((slot) => slot.subject === values.member);
      setSectionEnabled(unenrolledSection, !selectedSlot);
      preview.textContent = selectedSlot ? formatPreview(selectedSlot) : "";
    },
    onSubmit: async (values, objections) => {
      const selectedSlot = slots.find((slot) => slot.subject === values.member);
      const request = {
        objections,
        on: readTrigger(values),
        phase: selectedSlot?.state === "due" ? selectedSlot.phase : null,
        chamber,
        subject: values.member || values.subject,
        protocol: protocols[protocolNames.indexOf(values.protocol)],
        settings: parseSettings(values.settings ?? ""),
        weight: parseGrams(values.weight),
        overriding: values.overriding,
      };
      const started = await sendCommand({ start: request });
      showWarnings(started.subject, started.warnings);
    },
  });
}
