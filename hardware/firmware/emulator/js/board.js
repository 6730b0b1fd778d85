// An RP2040, on Operant's PCB or bare, with functions that advance its clock and drive its pins.

import { GPIOPinState } from "rp2040js";
import { powerOn, UNWRITTEN_BYTE } from "./chip.js";
import { Pcb, SYNC_LINE } from "./pcb.js";

const SIE_CTRL_OFFSET = 0x4c;
const PULLUP_EN_BIT = 16;
const WATCHDOG_PERIPHERAL = 0x40058;
/** The RAM that ../../link.x keeps free. A deeper stack could overwrite the program. */
const STACK_BYTES = 17 * 1024;
const STACK_GUARD_BYTES = 64;
/** The address of the boot ROM's lookup function, which `chip.js` installs. */
const ROM_LOOKUP_ADDRESS = 0x80;
/** The lookup code of the ROM function that restarts in the boot ROM. */
const USB_BOOT_CODE = Buffer.from("UB").readUInt16LE();
const BARE_OUTPUT_PINS = 0xffff;
const BARE_SYNC_PIN = 27;

/**
 * @typedef {import("./pcb.js").PcbListener & {onReset: () => void, onBootRom: () => void}} BoardListener
 */

/**
 * Powers on a board with the image `uf2`, and reports what it does to `listener`.
 * @param {Buffer} uf2
 * @param {"pcb" | "bare"} model
 * @param {BoardListener} listener
 */
export function createBoard(uf2, model, listener) {
  const chip = powerOn(uf2);
  const { core, gpio } = chip;
  const clock = /** @type {import("rp2040js").Simulator["clock"]} */ (chip.clock);
  reportRestarts(chip, listener);

  /** The pins that are driven from outside. Any other follows its pull resistor. */
  const drivenPins = new Set();
  /** @param {number} pin @param {boolean} isHigh */
  function drivePin(pin, isHigh) {
    drivenPins.add(pin);
    gpio[pin].setInputValue(isHigh);
  }

  const pcb = model === "pcb" ? new Pcb(chip, drivePin, listener) : undefined;
  let highPins = 0;
  for (const pin of gpio) {
    pin.addListener((state) => {
      const previous = highPins;
      const bit = 1 << pin.index;
      highPins = state === GPIOPinState.High ? highPins | bit : highPins & ~bit;
      if (highPins !== previous) {
        if (pcb) pcb.handlePinChange(highPins);
        else listener.onOutputs(convertBarePinsToLines(highPins));
      }
      if (!drivenPins.has(pin.index)) pin.setInputValue(state === GPIOPinState.InputPullUp);
    });
  }

  /**
   * Runs the chip until `deadline`, in nanoseconds, or until `shouldStop` returns true.
   * Throws if the stack has overflowed.
   * @param {number} deadline
   * @param {() => boolean} shouldStop
   */
  function runUntil(deadline, shouldStop = () => false) {
    while (clock.nanos < deadline && !shouldStop()) {
      if (core.waiting) {
        // `nanosToNextAlarm` is 0 both for no alarm and for one that is due, so those run first.
        clock.tick(0);
        const remaining = deadline - clock.nanos;
        if (core.waiting && !shouldStop())
          clock.tick(Math.min(remaining, clock.nanosToNextAlarm || remaining));
      } else {
        // The cycles of entering a handler elapse before its first instruction.
        if (core.interruptsUpdated) core.checkForInterrupts();
        if (core.cycles === 0) core.executeInstruction();
        const { cycles } = core;
        core.cycles = 0;
        clock.tick((cycles * 1e9) / chip.clkSys);
      }
    }
    checkStackGuard(chip.sram);
  }

  /** Returns whether the chip pulls D+ up, which tells the PC that it is present. */
  function isUsbAttached() {
    return Boolean((chip.usbCtrl.readUint32(SIE_CTRL_OFFSET) >> PULLUP_EN_BIT) & 1);
  }

  return { chip, clock, pcb, drivePin, runUntil, isUsbAttached };
}

/**
 * Tells `listener` when the watchdog fires, and when the firmware requests the boot ROM.
 * @param {import("rp2040js").RP2040} chip
 * @param {BoardListener} listener
 */
function reportRestarts(chip, listener) {
  const watchdog = chip.peripherals[WATCHDOG_PERIPHERAL];
  Object.assign(watchdog, {
    onWatchdogTrigger() {
      listener.onReset();
      // The restart is not emulated, so the watchdog is stopped instead.
      watchdog.writeUint32(0, 0);
    },
  });
  const readUint16 = chip.readUint16.bind(chip);
  chip.readUint16 = (address) => {
    if (address === ROM_LOOKUP_ADDRESS && chip.core.registers[1] === USB_BOOT_CODE)
      listener.onBootRom();
    return readUint16(address);
  };
}

/** @param {number} highPins */
function convertBarePinsToLines(highPins) {
  return (highPins & BARE_OUTPUT_PINS) | (((highPins >> BARE_SYNC_PIN) & 1) << SYNC_LINE);
}

/** Throws if the deepest bytes of the stack's space have been written. @param {Uint8Array} sram */
function checkStackGuard(sram) {
  const start = sram.length - STACK_BYTES;
  if (sram.subarray(start, start + STACK_GUARD_BYTES).some((byte) => byte !== UNWRITTEN_BYTE)) {
    throw new Error(`the stack is deeper than ${STACK_BYTES - STACK_GUARD_BYTES} bytes`);
  }
}
