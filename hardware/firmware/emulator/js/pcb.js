// Operant's PCB, as the Pico's pins observe it: the shift registers, the cut-off and the amplifier.
// This pin map is independent of the firmware's, so that a mistake there is detected.

const PIN = {
  live: 17,
  sync: 18,
  output17: 19,
  bclk: 20,
  lrclk: 21,
  audio: 22,
  data: 26,
  clock: 27,
  latch: 28,
};
/** The heartbeat's bit in the shift registers. */
const HEARTBEAT_BIT = 16;
const TTL_OUTPUT_LINE = 16;
export const SYNC_LINE = 25;
/** The relays close after this many edges of the heartbeat. */
const BEATS_TO_CLOSE = 25;
/** The relays open this long after the last edge of the heartbeat. */
const RELAY_RELEASE_NANOS = 150e6;
const OUTPUT_MACHINE = 0;
const AUDIO_MACHINE = 1;
const STEPS_PER_SAMPLE = 64;

/**
 * @typedef {import("rp2040js").RP2040} Chip
 * @typedef {object} PcbListener
 * @property {(levels: number) => void} onOutputs Receives a bit for each output line that is on.
 * @property {(isOn: boolean) => void} onPower Receives each change of the chamber's power.
 * @property {(value: number) => void} onSample Receives each sample that the amplifier plays.
 */

/** @param {number} bits @param {number} index */
function getBit(bits, index) {
  return (bits >> index) & 1;
}

/**
 * Runs a PIO state machine in emulated time; rp2040js would run it in real time. Returns a function
 * that schedules the machine if it can run.
 * @param {Chip} chip
 * @param {number} machineIndex
 * @param {number} batchSize The number of steps to take at once.
 * @param {() => void} afterStep
 */
function clockStateMachine(chip, machineIndex, batchSize, afterStep) {
  const machine = chip.pio[0].machines[machineIndex];
  let isScheduled = false;
  const alarm = chip.clock.createAlarm(() => {
    for (let step = 0; step < batchSize; step++) {
      machine.step();
      afterStep();
    }
    isScheduled = false;
    scheduleBatch();
  });
  function scheduleBatch() {
    if (isScheduled || !machine.enabled || machine.waiting) return;
    isScheduled = true;
    alarm.schedule((batchSize * machine.clockDivInt * 1e9) / chip.clkSys);
  }
  const writeFifo = machine.writeFIFO.bind(machine);
  machine.writeFIFO = (value) => {
    writeFifo(value);
    scheduleBatch();
  };
  return scheduleBatch;
}

/** Decodes the left channel of I²S, which is the one that the amplifier plays. */
class I2sDecoder {
  #word = 0;
  #bitCount = 0;
  #channel = 0;
  #clockLevel = 0;

  /** Returns the sample that the levels of `pins` complete, if any. @param {number} pins */
  decodeStep(pins) {
    const isRisingEdge = getBit(pins, PIN.bclk) > this.#clockLevel;
    this.#clockLevel = getBit(pins, PIN.bclk);
    if (!isRisingEdge) return undefined;
    this.#word = (this.#word << 1) | getBit(pins, PIN.audio);
    this.#bitCount++;
    if (getBit(pins, PIN.lrclk) === this.#channel) return undefined;

    // The previous channel has just had its last bit.
    const isLeftSample = this.#channel === 0 && this.#bitCount === 16;
    this.#bitCount = 0;
    this.#channel = getBit(pins, PIN.lrclk);
    return isLeftSample ? (this.#word << 16) >> 16 : undefined;
  }
}

/** The circuit around the Pico. */
export class Pcb {
  #faults = { stopped: false, welded: false };
  #highPins = 0;
  #shiftedBits = 0;
  #latchedBits = 0;
  #beatCount = 0;
  #hasPower = false;
  #drivePin;
  #listener;
  #relayReleaseAlarm;

  /**
   * @param {Chip} chip
   * @param {(pin: number, isHigh: boolean) => void} drivePin
   * @param {PcbListener} listener
   */
  constructor(chip, drivePin, listener) {
    this.#drivePin = drivePin;
    this.#listener = listener;
    this.#relayReleaseAlarm = chip.clock.createAlarm(() => {
      this.#beatCount = 0;
      this.#updatePowerAndOutputs();
    });
    this.#clockStateMachines(chip);
    drivePin(PIN.latch, true);
  }

  /** @param {Chip} chip */
  #clockStateMachines(chip) {
    const pio = chip.pio[0];
    const decoder = new I2sDecoder();
    const scheduleOutputs = clockStateMachine(chip, OUTPUT_MACHINE, 1, () =>
      pio.checkChangedPins(),
    );
    const scheduleAudio = clockStateMachine(chip, AUDIO_MACHINE, STEPS_PER_SAMPLE, () => {
      const sample = decoder.decodeStep(pio.pinValues);
      if (sample === undefined) return;
      const arePinsOutputs = [PIN.bclk, PIN.lrclk, PIN.audio].every(
        (pin) => chip.gpio[pin].outputEnable,
      );
      if (arePinsOutputs) this.#listener.onSample(this.#hasPower ? sample : 0);
    });
    pio.run = () => {};
    const writeRegister = pio.writeUint32.bind(pio);
    pio.writeUint32 = (offset, value) => {
      writeRegister(offset, value);
      scheduleOutputs();
      scheduleAudio();
    };
  }

  #updatePowerAndOutputs() {
    const isRelayDriven = this.#beatCount >= BEATS_TO_CLOSE;
    const hasPower = this.#faults.welded || (isRelayDriven && !this.#faults.stopped);
    if (hasPower !== this.#hasPower) this.#listener.onPower(hasPower);
    this.#hasPower = hasPower;
    this.#drivePin(PIN.live, hasPower);
    const registerLines = isRelayDriven ? this.#latchedBits & 0xffff : 0;
    const ttlLine = getBit(this.#highPins, PIN.output17) << TTL_OUTPUT_LINE;
    const syncLine = getBit(this.#highPins, PIN.sync) << SYNC_LINE;
    this.#listener.onOutputs(registerLines | ttlLine | syncLine);
  }

  /** @param {number} highPins A bit for each of the Pico's pins that is driven high. */
  handlePinChange(highPins) {
    const risingPins = highPins & ~this.#highPins;
    const changedDirectPins = (highPins ^ this.#highPins) & ((1 << PIN.sync) | (1 << PIN.output17));
    this.#highPins = highPins;
    if (getBit(risingPins, PIN.clock)) {
      this.#shiftedBits = ((this.#shiftedBits << 1) | getBit(highPins, PIN.data)) & 0xffffff;
    }
    const isLatching = getBit(risingPins, PIN.latch) === 1;
    if (isLatching) {
      if (getBit(this.#shiftedBits ^ this.#latchedBits, HEARTBEAT_BIT)) {
        this.#beatCount++;
        this.#relayReleaseAlarm.schedule(RELAY_RELEASE_NANOS);
      }
      this.#latchedBits = this.#shiftedBits;
    }
    if (isLatching || changedDirectPins !== 0) this.#updatePowerAndOutputs();
  }

  /**
   * Sets whether the stop button is pressed, or whether the relay is welded shut.
   * @param {"stopped" | "welded"} fault
   * @param {boolean} isPresent
   */
  setFault(fault, isPresent) {
    this.#faults[fault] = isPresent;
    this.#updatePowerAndOutputs();
  }
}
