// An RP2040 with a UF2 file in its flash, and stand-ins for the parts that rp2040js lacks.

import { BasePeripheral, RP2040 } from "rp2040js";

const FLASH_ADDRESS = 0x10000000;
const BOOT2_BYTES = 0x100;
const SSI_PERIPHERAL = 0x18000;
const ROSC_PERIPHERAL = 0x40060;
const SSI_STATUS_OFFSET = 0x28;
/** The status in which the port can both send and receive. */
const SSI_STATUS_READY = 0b1110;
const READ_UNIQUE_ID = 0x4b;
const UF2_BLOCK_BYTES = 512;
const UF2_HEADER_BYTES = 32;
const UNIQUE_ID = Buffer.from("e6605838832a5c2f", "hex");
/** A Cortex-M0+ takes this long to enter a handler and about as long to leave; rp2040js takes none. */
const EXCEPTION_CYCLES = 15;

/** The value that fills RAM at power-on, when it is not zeroed. */
export const UNWRITTEN_BYTE = 0xa5;

/** Responds to the one flash command that the firmware uses. */
class FlashPort extends BasePeripheral {
  /** @type {number[]} */
  response = [];

  /** @param {number} offset */
  readUint32(offset) {
    if (offset === SSI_STATUS_OFFSET) return SSI_STATUS_READY;
    return this.response.shift() ?? 0xff;
  }

  /** @param {number} _offset @param {number} value */
  writeUint32(_offset, value) {
    if (value === READ_UNIQUE_ID) {
      this.response = [0, 0, 0, 0, 0, ...UNIQUE_ID];
      // The real flash is unmapped by now, so code or data still read from it must fail here too.
      this.rp2040.flash.fill(0xff);
    }
  }
}

class RingOscillator extends BasePeripheral {
  readUint32() {
    return Math.random() < 0.5 ? 1 : 0;
  }
}

/** @param {string} part @param {string} message */
function throwChipError(part, message) {
  throw new Error(`${part}: ${message}`);
}

/** Returns a chip that is about to run the reset handler of `uf2`. @param {Buffer} uf2 */
export function powerOn(uf2) {
  const chip = new RP2040();
  const { core } = chip;

  chip.logger = {
    debug() {},
    info() {},
    // Registers that are not modelled only warn, but so do bad addresses and instructions,
    // which must be errors.
    warn(part, message) {
      if (part === "RP2040" || part === "CortexM0Core") throwChipError(part, message);
    },
    error: throwChipError,
  };
  chip.sram.fill(UNWRITTEN_BYTE);
  for (let offset = 0; offset < uf2.length; offset += UF2_BLOCK_BYTES) {
    const address = uf2.readUInt32LE(offset + 12);
    const length = uf2.readUInt32LE(offset + 16);
    const start = offset + UF2_HEADER_BYTES;
    chip.flash.set(uf2.subarray(start, start + length), address - FLASH_ADDRESS);
  }
  // A boot ROM whose every function just returns. `board.js` sees which is looked up.
  // The lookup is `movs r0, #0x83; bx lr` at 0x80.
  chip.bootrom[0x18 / 4] = 0x81;
  chip.bootrom[0x80 / 4] = 0x47702083;
  chip.peripherals[SSI_PERIPHERAL] = new FlashPort(chip, "SSI");
  chip.peripherals[ROSC_PERIPHERAL] = new RingOscillator(chip, "ROSC");

  const enterException = core.exceptionEntry.bind(core);
  const leaveException = core.exceptionReturn.bind(core);
  core.exceptionEntry = (number) => {
    core.cycles += EXCEPTION_CYCLES;
    enterException(number);
  };
  core.exceptionReturn = (returnCode) => {
    core.cycles += EXCEPTION_CYCLES;
    leaveException(returnCode);
  };
  // This is where the second-stage loader hands over.
  core.VTOR = FLASH_ADDRESS + BOOT2_BYTES;
  core.reset();
  return chip;
}
