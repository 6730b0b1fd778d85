// Presents a full-speed USB device to QEMU with the usbredir protocol, reconnecting if the socket closes.

import { createConnection } from "node:net";

/**
 * @typedef {object} Device
 * @property {() => void} reset
 * @property {(setup: Buffer, data: Buffer) => Buffer | undefined} controlTransfer Returns undefined for a stall.
 * @property {(data: Buffer) => void} write Sends data to the bulk endpoint.
 * @property {(maxLength: number) => Buffer | undefined} read Takes data from the bulk endpoint, if it has any.
 */

const PACKET_TYPE = {
  hello: 0,
  connect: 1,
  disconnect: 2,
  reset: 3,
  interfaces: 4,
  endpoints: 5,
  configure: 6,
  configured: 8,
  listen: 15,
  stopListening: 16,
  listening: 17,
  cancel: 21,
  control: 100,
  bulk: 101,
};
const STATUS = { success: 0, cancelled: 1, stall: 4 };
const GET_DESCRIPTOR = 6;
const SET_CONFIGURATION = 9;
const DESCRIPTOR_TYPE = { device: 1, configuration: 2, interface: 4, endpoint: 5 };
/** The bit of an endpoint address or a request type that means device to host. */
const DIRECTION_IN = 0x80;
/** The length of each column of usbredir's interface and endpoint tables. */
const TABLE_ROWS = 32;
/** The row of IN endpoint 0. The OUT endpoints start at row 0. */
const FIRST_IN_ROW = 16;
const RECONNECT_DELAY_MS = 200;
/** Device versions, packet sizes, 64-bit ids and 32-bit lengths: QEMU's xHCI requires them all. */
const CAPABILITIES = (1 << 1) | (1 << 4) | (1 << 5) | (1 << 6);
const EMPTY_BUFFER = Buffer.alloc(0);

/**
 * Returns the setup packet of a control transfer.
 * @param {number} type @param {number} request @param {number} value @param {number} length
 */
export function makeSetupPacket(type, request, value, length, index = 0) {
  const packet = Buffer.from([type, request, 0, 0, 0, 0, 0, 0]);
  for (const [wordIndex, word] of [value, index, length].entries())
    packet.writeUInt16LE(word, 2 + 2 * wordIndex);
  return packet;
}

/** @param {Device} device @param {number} type */
function readDescriptor(device, type) {
  const descriptor = device.controlTransfer(
    makeSetupPacket(DIRECTION_IN, GET_DESCRIPTOR, type << 8, 255),
    EMPTY_BUFFER,
  );
  if (!descriptor) throw new Error(`the device has no descriptor of type ${type}`);
  return descriptor;
}

/**
 * Converts a configuration descriptor to usbredir's tables, which are stored column by column.
 * @param {Buffer} configuration
 * @param {number} controlPacketSize
 */
function buildTables(configuration, controlPacketSize) {
  // A count is followed by columns of the number, class, subclass and protocol.
  const interfaces = Buffer.alloc(4 + 4 * TABLE_ROWS);
  // The columns are the type (255 if unused), interval, interface and 16-bit packet size.
  const endpoints = Buffer.alloc(5 * TABLE_ROWS).fill(255, 0, TABLE_ROWS);
  for (const row of [0, FIRST_IN_ROW]) {
    endpoints[row] = 0;
    endpoints[3 * TABLE_ROWS + 2 * row] = controlPacketSize;
  }
  // Each descriptor starts with its length and its type.
  for (let rest = configuration; rest.length > 0; rest = rest.subarray(rest[0])) {
    if (rest[1] === DESCRIPTOR_TYPE.interface) {
      for (const [column, offset] of [2, 5, 6, 7].entries()) {
        interfaces[4 + TABLE_ROWS * column + interfaces[0]] = rest[offset];
      }
      interfaces[0]++;
    } else if (rest[1] === DESCRIPTOR_TYPE.endpoint) {
      const [, , address, attributes, packetSize, , interval] = rest;
      const row = (address & 15) + (address & DIRECTION_IN ? FIRST_IN_ROW : 0);
      endpoints[row] = attributes & 3;
      endpoints[TABLE_ROWS + row] = interval;
      endpoints[2 * TABLE_ROWS + row] = interfaces[0] - 1;
      endpoints[3 * TABLE_ROWS + 2 * row] = packetSize;
    }
  }
  return { interfaces, endpoints };
}

/** A USB port of the virtual PC, which holds at most one device. */
export class UsbRedirPort {
  /** @type {import("node:net").Socket | undefined} */
  socket;
  /** @type {Device | undefined} */
  device;
  /** Reads that wait for data. @type {{ id: Buffer, header: Buffer }[]} */
  pendingReads = [];
  hasReceivedHello = false;

  /** @param {string} socketPath */
  constructor(socketPath) {
    this.connectSocket(socketPath);
  }

  /** @param {string} socketPath */
  connectSocket(socketPath) {
    /** @type {Buffer} */
    let input = EMPTY_BUFFER;
    this.socket = createConnection(socketPath, () => {
      const hello = Buffer.alloc(68);
      hello.writeUInt32LE(CAPABILITIES, 64);
      this.sendPacket(PACKET_TYPE.hello, Buffer.alloc(4), hello);
    });
    this.socket.on("data", (/** @type {Buffer} */ bytes) => {
      input = this.consumePackets(Buffer.concat([input, bytes]));
    });
    // An error means that the virtual PC is off, and `close` follows.
    this.socket.on("error", () => {});
    this.socket.on("close", () => {
      this.hasReceivedHello = false;
      this.device = undefined;
      this.pendingReads = [];
      setTimeout(() => this.connectSocket(socketPath), RECONNECT_DELAY_MS);
    });
  }

  /** Handles each complete packet in `input`, and returns the rest. @param {Buffer} input */
  consumePackets(input) {
    let rest = input;
    for (;;) {
      // An id has 4 bytes until both sides have sent hello, and then 8.
      const bodyStart = this.hasReceivedHello ? 16 : 12;
      if (rest.length < bodyStart) return rest;
      const end = bodyStart + rest.readUInt32LE(4);
      if (rest.length < end) return rest;
      this.handlePacket(
        rest.readUInt32LE(),
        rest.subarray(8, bodyStart),
        rest.subarray(bodyStart, end),
      );
      rest = rest.subarray(end);
    }
  }

  /** @param {number} packetType @param {Buffer} id @param {Uint8Array[]} parts */
  sendPacket(packetType, id, ...parts) {
    const header = Buffer.alloc(8);
    const body = Buffer.concat(parts);
    header.writeUInt32LE(packetType);
    header.writeUInt32LE(body.length, 4);
    this.socket?.write(Buffer.concat([header, id, body]));
  }

  /** Connects `device`, after disconnecting any other. @param {Device | undefined} device */
  setDevice(device) {
    if (!this.hasReceivedHello || device === this.device) return;
    const id = Buffer.alloc(8);
    if (this.device) this.sendPacket(PACKET_TYPE.disconnect, id);
    this.device = device;
    this.pendingReads = [];
    if (!device) return;

    device.reset();
    const descriptor = readDescriptor(device, DESCRIPTOR_TYPE.device);
    const configuration = readDescriptor(device, DESCRIPTOR_TYPE.configuration);
    const { interfaces, endpoints } = buildTables(configuration, descriptor[7]);
    this.sendPacket(PACKET_TYPE.interfaces, id, interfaces);
    this.sendPacket(PACKET_TYPE.endpoints, id, endpoints);
    this.sendPacket(
      PACKET_TYPE.connect,
      id,
      Uint8Array.of(1),
      descriptor.subarray(4, 7),
      descriptor.subarray(8, 14),
    );
  }

  /** @param {number} packetType @param {Buffer} id @param {Buffer} body */
  handlePacket(packetType, id, body) {
    const { device } = this;
    const header = Buffer.from(body.subarray(0, 10));
    const data = body.subarray(10);
    if (packetType === PACKET_TYPE.hello) this.hasReceivedHello = true;
    if (!device) return;
    if (packetType === PACKET_TYPE.reset) {
      device.reset();
    } else if (packetType === PACKET_TYPE.configure) {
      const response = device.controlTransfer(
        makeSetupPacket(0, SET_CONFIGURATION, body[0], 0),
        EMPTY_BUFFER,
      );
      this.sendPacket(
        PACKET_TYPE.configured,
        id,
        Uint8Array.of(response ? STATUS.success : STATUS.stall, body[0]),
      );
    } else if (packetType === PACKET_TYPE.listen || packetType === PACKET_TYPE.stopListening) {
      this.sendPacket(PACKET_TYPE.listening, id, Uint8Array.of(STATUS.success, body[0]));
    } else if (packetType === PACKET_TYPE.control) {
      const response = device.controlTransfer(
        Buffer.concat([Uint8Array.of(header[2], header[1]), header.subarray(4)]),
        data,
      );
      header[3] = response ? STATUS.success : STATUS.stall;
      header.writeUInt16LE(response ? response.length + data.length : 0, 8);
      this.sendPacket(packetType, id, header, response ?? EMPTY_BUFFER);
    } else if (packetType === PACKET_TYPE.bulk && header[0] & DIRECTION_IN) {
      this.pendingReads.push({ id: Buffer.from(id), header });
    } else if (packetType === PACKET_TYPE.bulk) {
      device.write(data);
      this.sendPacket(packetType, id, header);
    } else if (packetType === PACKET_TYPE.cancel) {
      const readIndex = this.pendingReads.findIndex((read) => read.id.equals(id));
      if (readIndex >= 0) this.completeRead(readIndex, STATUS.cancelled, EMPTY_BUFFER);
    }
    this.servePendingReads();
  }

  /** Completes pending reads, for as long as the device has data. */
  servePendingReads() {
    while (this.pendingReads.length > 0) {
      const data = this.device?.read(this.pendingReads[0].header.readUInt16LE(2));
      if (!data) return;
      this.completeRead(0, STATUS.success, data);
    }
  }

  /** @param {number} readIndex @param {number} status @param {Buffer} data */
  completeRead(readIndex, status, data) {
    const [{ id, header }] = this.pendingReads.splice(readIndex, 1);
    header[1] = status;
    header.writeUInt16LE(data.length, 2);
    this.sendPacket(PACKET_TYPE.bulk, id, header, data);
  }
}
