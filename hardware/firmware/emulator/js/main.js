// Usage: node main.js UF2 pcb|bare
// Runs a UF2 file in emulated time for ../src/pico.rs, exchanging only bytes, pin levels and times.
//
// Lines in:  pin NS GP LEVEL | wire LINE GP | send HEX | baud N | fault | stopped 0/1 | welded 0/1
//            | record | run NS
// Lines out: lines NS MASK | power NS 0/1 | sample NS VALUE | usb HEX | name TEXT | reset | boot-rom
// The response to a `run` ends with: at NS PULL_UP, the second being 1 if D+ is pulled up

import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { createBoard } from "./board.js";
import { connectUsbHost } from "./host.js";

/** The timer starts a second short of 2^32 µs, so that every run carries into its high word. */
const EPOCH_NANOS = (2 ** 32 - 1e6) * 1000;

/** The lines to print when the current `run` ends. */
let response = "";
let hasReceivedBytes = false;
let outputLevels = 0;
let isRecording = false;
/** An output line that is wired to a pin. @type {{ line: number, pin: number } | undefined} */
let loopback;
/** Pin changes to come, latest first. @type {{ time: number, pin: number, isHigh: boolean }[]} */
const scheduledChanges = [];
let isScheduleSorted = true;

/** @param {string} line */
function appendResponse(line) {
  response += `${line}\n`;
}

/** @returns {number} The nanoseconds since power-on. */
function getElapsedNanos() {
  return Math.round(board.clock.nanos - EPOCH_NANOS);
}

/** @param {number} levels */
function handleOutputs(levels) {
  if (levels === outputLevels) return;
  outputLevels = levels;
  appendResponse(`lines ${getElapsedNanos()} ${levels}`);
  if (loopback) board.drivePin(loopback.pin, Boolean((levels >> loopback.line) & 1));
}

const model = process.argv[3] === "pcb" ? "pcb" : "bare";
const board = createBoard(readFileSync(process.argv[2]), model, {
  onOutputs: handleOutputs,
  onPower: (isOn) => appendResponse(`power ${getElapsedNanos()} ${Number(isOn)}`),
  onSample(value) {
    if (isRecording) appendResponse(`sample ${getElapsedNanos()} ${value}`);
  },
  onReset: () => appendResponse("reset"),
  onBootRom: () => appendResponse("boot-rom"),
});
board.clock.tick(EPOCH_NANOS);
const usbHost = connectUsbHost(
  board.chip,
  (name) => appendResponse(`name ${name}`),
  (bytes) => {
    appendResponse(`usb ${Buffer.from(bytes).toString("hex")}`);
    hasReceivedBytes = true;
  },
);

// The parent process has closed the pipe.
process.stdout.on("error", () => process.exit());

/**
 * Runs until `deadline` or until the board sends bytes, and then prints the response.
 * @param {number} deadline
 */
function runAndRespond(deadline) {
  if (!isScheduleSorted) {
    scheduledChanges.sort((first, second) => second.time - first.time);
    isScheduleSorted = true;
  }
  hasReceivedBytes = false;
  while (board.clock.nanos < deadline && !hasReceivedBytes) {
    const change = scheduledChanges.at(-1);
    board.runUntil(Math.min(deadline, change?.time ?? deadline), () => hasReceivedBytes);
    if (change && change.time <= board.clock.nanos) {
      board.drivePin(change.pin, change.isHigh);
      scheduledChanges.pop();
    }
  }
  process.stdout.write(`${response}at ${getElapsedNanos()} ${Number(board.isUsbAttached())}\n`);
  response = "";
}

/** @type {Record<string, (...words: string[]) => void>} */
const commandHandlers = {
  pin(time, pin, level) {
    scheduledChanges.push({
      time: EPOCH_NANOS + Number(time),
      pin: Number(pin),
      isHigh: level === "1",
    });
    isScheduleSorted = false;
  },
  wire(line, pin) {
    loopback = { line: Number(line), pin: Number(pin) };
    board.drivePin(loopback.pin, false);
  },
  send: (hex) => usbHost.sendBytes(Buffer.from(hex, "hex")),
  baud: (baud) => usbHost.setBaudRate(Number(baud)),
  stopped: (flag) => board.pcb?.setFault("stopped", flag === "1"),
  welded: (flag) => board.pcb?.setFault("welded", flag === "1"),
  record() {
    isRecording = true;
  },
  fault() {
    const { core } = board.chip;
    core.pendingNMI = true;
    core.interruptsUpdated = true;
    core.checkForInterrupts();
    core.waiting = false;
  },
  run: (deadline) => runAndRespond(EPOCH_NANOS + Number(deadline)),
};
createInterface({ input: process.stdin }).on("line", (line) => {
  const [command, ...words] = line.split(" ");
  commandHandlers[command](...words);
});
