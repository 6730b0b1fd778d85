// The types of the daemon's responses, limited to the fields that the page reads.
// Property names are the wire format of `operant-api`.

/**
 * @typedef {object} SessionSummary
 * @property {string | null} ending
 * @property {number} duration_s
 * @property {number} pellets
 * @property {Record<string, number>} pulses
 * @property {Record<string, {kind: string, count: number}>} [given]
 * @property {number} trials
 * @property {Record<string, number | string | null>} counters
 * @property {{time_s: number, length_s: number | null}[]} gaps
 *
 * @typedef {object} SessionInfo
 * @property {string} subject
 * @property {string} protocol
 * @property {string} folder
 * @property {{group: string | null, phase: string, treatment?: string} | null} [study]
 *
 * @typedef {object} ChamberStatus
 * @property {string} chamber
 * @property {string} state
 * @property {string | null} trouble
 * @property {string | null} prompt
 * @property {string[]} alarms
 * @property {{text: string, unstarted: string | null}[]} reminders
 * @property {(SessionInfo & {on: string}) | null} armed
 * @property {{started: string, failures: string[]} | null} tested
 * @property {(SessionInfo & SessionSummary & {fraction: number | null, states: string[]}) | null} session
 * @property {(SessionInfo & {summary: SessionSummary, sealed: boolean, error: string | null}) | null} last
 *
 * @typedef {{device: string, magazine: boolean, responses: number[], pellets: number[]}} DeviceSeries
 * @typedef {{bin_us: number, pens: DeviceSeries[], unearned: number[]}} CumulativeRecord
 *
 * @typedef {{chamber: string, device: string, pellets: number | null, left: number | null}} FeederStatus
 * @typedef {{same_disk: boolean, error: string | null}} BackupStatus
 * @typedef {{chambers: ChamberStatus[], second_copy: BackupStatus | null, revision: number}} RackStatus
 * @typedef {{chamber: string, subject: string, session: string}} SessionTarget
 *
 * @typedef {object} Slot
 * @property {string} subject
 * @property {string} study
 * @property {string} state
 * @property {string | null} group
 * @property {string | null} chamber
 * @property {number | null} squad
 * @property {string | null} phase
 * @property {string | null} treatment
 * @property {string | null} protocol
 * @property {number | null} session
 * @property {number | null} sessions
 * @property {string[]} settings
 * @property {number | null} weight_g
 * @property {number | null} target_g
 * @property {boolean} underweight
 * @property {string | null} weighed
 * @property {string | null} remark
 * @property {string | null} next
 * @property {string[]} exclusions
 * @property {string[]} warnings
 * @property {unknown} hold
 */
export {};
