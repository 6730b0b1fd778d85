// Usage: node plugged.js SOCKET FLASH
// A board on a virtual PC's USB, in real time. FLASH is the UF2 file that it was last given; without one
// it starts in its boot ROM.
//
// Each line in is answered with the outputs' levels once it is done:  press INPUT | cable 0/1

import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { createBoard } from "./board.js";
import { createBootRomDrive } from "./boot-rom.js";
import { makeSetupPacket, UsbRedirPort } from "./usbredir.js";

const [socketPath, imagePath] = process.argv.slice(2);
const MS = 1e6;
const VBUS_PIN = 24;
const INPUT_COUNT = 16;
const SET_ADDRESS = 5;
/** The most packets that are queued for a PC that is not reading. Later ones are lost. */
const MAX_UNREAD_PACKETS = 1000;

let hasCable = true;
let outputLevels = 0;
const port = new UsbRedirPort(socketPath);

/**
 * Returns the firmware's USB device. rp2040js completes every transfer at once, so data is queued here.
 * @returns {import("./usbredir.js").Device}
 */
function createSerialDevice(
  /** @type {ReturnType<typeof createBoard>} */ { chip, clock, runUntil },
) {
  const usb = chip.usbCtrl;
  /** @type {Buffer[]} */
  let unreadPackets = [];
  /** @type {Buffer[]} */
  let controlResponse = [];
  let outgoing = Buffer.alloc(0);
  let controlData = Buffer.alloc(0);
  /** @type {{ endpoint: number, size: number } | undefined} */
  let pendingRead;
  function flushOutgoing() {
    if (!pendingRead || outgoing.length === 0) return;
    usb.endpointReadDone(pendingRead.endpoint, outgoing.subarray(0, pendingRead.size));
    outgoing = outgoing.subarray(pendingRead.size);
    pendingRead = undefined;
  }
  usb.onEndpointWrite = (endpoint, bytes) => {
    const queue = endpoint === 0 ? controlResponse : unreadPackets;
    if (queue.length < MAX_UNREAD_PACKETS) queue.push(Buffer.from(bytes));
  };
  usb.onEndpointRead = (endpoint, size) => {
    if (endpoint === 0) {
      if (controlData.length > 0) usb.endpointReadDone(0, controlData);
      controlData = Buffer.alloc(0);
    } else {
      pendingRead = { endpoint, size };
    }
    flushOutgoing();
  };
  /** @type {import("./usbredir.js").Device["controlTransfer"]} */
  function controlTransfer(request, data) {
    controlResponse = [];
    controlData = Buffer.from(data);
    usb.sendSetupPacket(request);
    runUntil(clock.nanos + 3 * MS);
    return controlResponse.length > 0 ? Buffer.concat(controlResponse) : undefined;
  }
  return {
    controlTransfer,
    reset() {
      unreadPackets = [];
      outgoing = Buffer.alloc(0);
      usb.resetDevice();
      runUntil(clock.nanos + 20 * MS);
      // QEMU does not forward this request.
      controlTransfer(makeSetupPacket(0, SET_ADDRESS, 1, 0), Buffer.alloc(0));
    },
    write(data) {
      outgoing = Buffer.concat([outgoing, data]);
      flushOutgoing();
    },
    read: () => unreadPackets.shift(),
  };
}

/** Returns a board that has run the saved image for long enough to start. */
function bootFirmware() {
  const board = createBoard(readFileSync(imagePath), "pcb", {
    onOutputs(levels) {
      outputLevels = levels;
    },
    onPower() {},
    onSample() {},
    onReset() {
      throw new Error("the hardware watchdog fired");
    },
    onBootRom() {
      firmware = undefined;
    },
  });
  for (let pin = 0; pin < INPUT_COUNT; pin++) board.drivePin(pin, false);
  board.runUntil(100 * MS);
  return {
    ...board,
    device: createSerialDevice(board),
    realTimeOffset: performance.now() * MS - board.clock.nanos,
  };
}

let firmware = existsSync(imagePath) ? bootFirmware() : undefined;
let drive = createDrive();

/**
 * Returns a boot ROM drive that saves the image written to it, and then boots that image.
 * @returns {import("./usbredir.js").Device}
 */
function createDrive() {
  return createBootRomDrive((uf2) => {
    writeFileSync(imagePath, uf2);
    setTimeout(() => {
      firmware = bootFirmware();
      drive = createDrive();
    }, 100);
  });
}

/** Returns the device that the PC sees, if any. */
function getAttachedDevice() {
  if (!hasCable) return undefined;
  if (!firmware) return drive;
  return firmware.isUsbAttached() ? firmware.device : undefined;
}

/** Runs the board up to the real time, exchanges USB data, and schedules the next call. */
function pollBoard() {
  const board = firmware;
  if (board) {
    board.drivePin(VBUS_PIN, hasCable && port.hasReceivedHello);
    const deadline = Math.min(
      performance.now() * MS - board.realTimeOffset,
      board.clock.nanos + 20 * MS,
    );
    board.runUntil(deadline, () => firmware !== board);
  }
  port.setDevice(getAttachedDevice());
  port.servePendingReads();
  setTimeout(pollBoard, 2);
}
pollBoard();

/** Resolves after `nanos` on the board's clock. @param {number} nanos */
function sleepEmulated(nanos) {
  return new Promise((resolve) => firmware?.clock.createAlarm(() => resolve(0)).schedule(nanos));
}

for await (const line of createInterface({ input: process.stdin })) {
  const [command, argument] = line.split(" ");
  if (command === "cable") {
    hasCable = argument === "1";
  } else if (command === "press") {
    for (const isHigh of [true, false]) {
      firmware?.drivePin(Number(argument) - 1, isHigh);
      await sleepEmulated(30 * MS);
    }
  }
  console.log(outputLevels);
}
process.exit();
