// A stand-in for the boot ROM's USB drive, which rp2040js lacks. It has the ROM's ids and names,
// accepts UF2 blocks at any sector, and reports the image once it has them all.
// It speaks SCSI over USB mass storage's bulk-only transport.

const SECTOR_BYTES = 512;
const SECTOR_COUNT = 0x40000;
const GET_DESCRIPTOR = 6;
const DEVICE_DESCRIPTOR = Buffer.from("12011001000000408a2e0300000100000001", "hex");
/** One mass-storage interface, with a bulk endpoint in each direction. */
const CONFIGURATION_DESCRIPTOR = Buffer.from(
  "0902200001010080fa0904000002080650000705810240000007050202400000",
  "hex",
);
const DESCRIPTORS_BY_TYPE = [undefined, DEVICE_DESCRIPTOR, CONFIGURATION_DESCRIPTOR];
const OPCODE = { inquiry: 0x12, readCapacity: 0x25, write: 0x2a };
const INQUIRY_DATA = "\x00\x80\x02\x02\x1f\0\0\0RPI     RP2             3   ";
const COMMAND_WRAPPER_BYTES = 31;
const UF2_BLOCK_NUMBER_OFFSET = 20;
const UF2_BLOCK_COUNT_OFFSET = 24;

/** Returns the fields of the command block wrapper that starts `bytes`. @param {Buffer} bytes */
function parseCommand(bytes) {
  const transferLength = bytes.readUInt32LE(8);
  const isRead = (bytes[12] & 0x80) !== 0;
  return {
    tag: bytes.subarray(4, 8),
    readLength: isRead ? transferLength : 0,
    writeLength: isRead ? 0 : transferLength,
    opcode: bytes[15],
  };
}

/**
 * Returns a USB drive that calls `onImage` when a whole UF2 file has been written to it.
 * @param {(uf2: Buffer) => void} onImage
 * @returns {import("./usbredir.js").Device}
 */
export function createBootRomDrive(onImage) {
  /** A sparse array, indexed by UF2 block number. @type {Buffer[]} */
  const blocks = [];
  /** @type {Buffer[]} */
  let responses = [];
  let input = Buffer.alloc(0);

  /** @param {Buffer} sectors */
  function storeUf2Blocks(sectors) {
    for (let start = 0; start < sectors.length; start += SECTOR_BYTES) {
      const block = Buffer.from(sectors.subarray(start, start + SECTOR_BYTES));
      if (block.toString("latin1", 0, 4) !== "UF2\n") continue;
      blocks[block.readUInt32LE(UF2_BLOCK_NUMBER_OFFSET)] = block;
      const isComplete = Object.keys(blocks).length === block.readUInt32LE(UF2_BLOCK_COUNT_OFFSET);
      if (isComplete) onImage(Buffer.concat(blocks));
    }
  }

  /** @param {ReturnType<typeof parseCommand>} command @param {Buffer} data */
  function executeCommand(command, data) {
    const response = Buffer.alloc(command.readLength);
    if (command.opcode === OPCODE.inquiry) {
      response.write(INQUIRY_DATA, "latin1");
    } else if (command.opcode === OPCODE.readCapacity) {
      response.writeBigUInt64BE((BigInt(SECTOR_COUNT - 1) << 32n) | BigInt(SECTOR_BYTES));
    }
    if (response.length > 0) responses.push(response);
    // This status wrapper reports success, with no residue.
    responses.push(Buffer.concat([Buffer.from("USBS"), command.tag, Buffer.alloc(5)]));
    if (command.opcode === OPCODE.write) storeUf2Blocks(data);
  }

  return {
    reset() {
      responses = [];
      input = Buffer.alloc(0);
    },
    controlTransfer(setup) {
      const length = setup.readUInt16LE(6);
      if (setup[1] === GET_DESCRIPTOR) return DESCRIPTORS_BY_TYPE[setup[3]]?.subarray(0, length);
      // For every other request, zeros mean one drive and no error.
      return Buffer.alloc(length);
    },
    write(data) {
      input = Buffer.concat([input, data]);
      const command = parseCommand(input);
      const end = COMMAND_WRAPPER_BYTES + command.writeLength;
      if (input.length < end) return;
      executeCommand(command, input.subarray(COMMAND_WRAPPER_BYTES, end));
      input = input.subarray(end);
    },
    read(maxLength) {
      const response = responses.shift();
      if (response && response.length > maxLength) responses.unshift(response.subarray(maxLength));
      return response?.subarray(0, maxLength);
    },
  };
}
