// The PC's USB controller: it enumerates the board, and then carries bytes in both directions.

import {
  DescriptorType,
  getDescriptorPacket,
  setDeviceAddressPacket,
  setDeviceConfigurationPacket,
} from "rp2040js";

/** The duration of a full packet on a full-speed bus. */
const PACKET_MICROS = 50;
/** A longer packet can hang a real chip (erratum RP2040-E15). */
const MAX_PACKET_BYTES = 50;
const REQUEST_INTERVAL_NANOS = 1e6;
const PRODUCT_STRING = 2;
const SERIAL_NUMBER_STRING = 3;
/** The request type and the request of CDC's SET_LINE_CODING. */
const SET_LINE_CODING = [0x21, 0x20];

/** Returns a request for the string descriptor at `index`, in US English. @param {number} index */
function makeStringRequest(index) {
  const request = getDescriptorPacket(DescriptorType.String, 255);
  request.set([index, DescriptorType.String, 0x09, 0x04], 2);
  return request;
}

/**
 * Enumerates `chip` once it enables USB. Returns functions that send it bytes and set its baud rate.
 * @param {import("rp2040js").RP2040} chip
 * @param {(name: string) => void} onName Receives the product name, and then the serial number.
 * @param {(bytes: Uint8Array) => void} onBytes Receives each packet of the serial port.
 */
export function connectUsbHost(chip, onName, onBytes) {
  const usb = chip.usbCtrl;
  const enumerationRequests = [
    setDeviceAddressPacket(1),
    makeStringRequest(PRODUCT_STRING),
    makeStringRequest(SERIAL_NUMBER_STRING),
    setDeviceConfigurationPacket(1),
  ];
  let isConfigured = false;
  /** The data stage of a pending SET_LINE_CODING. @type {Buffer | undefined} */
  let lineCoding;
  let outgoing = Buffer.alloc(0);
  /** A read that the board has started. @type {{ endpoint: number, size: number } | undefined} */
  let pendingRead;

  function flushOutgoing() {
    if (!isConfigured || !pendingRead || outgoing.length === 0) return;
    usb.endpointReadDone(
      pendingRead.endpoint,
      outgoing.subarray(0, pendingRead.size),
      PACKET_MICROS,
    );
    outgoing = outgoing.subarray(pendingRead.size);
    pendingRead = undefined;
  }

  const nextRequestAlarm = chip.clock.createAlarm(() => {
    const request = enumerationRequests.shift();
    isConfigured = request === undefined;
    if (request) usb.sendSetupPacket(request);
    else flushOutgoing();
  });
  usb.onUSBEnabled = () => usb.resetDevice();
  usb.onResetReceived = () => nextRequestAlarm.schedule(REQUEST_INTERVAL_NANOS);
  usb.onEndpointWrite = (endpoint, bytes) => {
    if (bytes.length > MAX_PACKET_BYTES) {
      throw new Error(
        `the board sent a packet of ${bytes.length} bytes; the limit is ${MAX_PACKET_BYTES}`,
      );
    }
    if (endpoint !== 0) return onBytes(bytes);
    if (bytes.length > 0) onName(Buffer.from(bytes.subarray(2)).toString("utf16le"));
    nextRequestAlarm.schedule(REQUEST_INTERVAL_NANOS);
  };
  usb.onEndpointRead = (endpoint, size) => {
    if (endpoint === 0) {
      if (lineCoding) usb.endpointReadDone(0, lineCoding, PACKET_MICROS);
      lineCoding = undefined;
      return;
    }
    pendingRead = { endpoint, size };
    flushOutgoing();
  };

  return {
    sendBytes(/** @type {Buffer} */ bytes) {
      outgoing = Buffer.concat([outgoing, bytes]);
      flushOutgoing();
    },
    setBaudRate(/** @type {number} */ baud) {
      // The rate is followed by one stop bit, no parity and eight data bits.
      lineCoding = Buffer.from([0, 0, 0, 0, 0, 0, 8]);
      lineCoding.writeUInt32LE(baud);
      usb.sendSetupPacket(Uint8Array.of(...SET_LINE_CODING, 0, 0, 0, 0, lineCoding.length, 0));
    },
  };
}
