//! The USB serial port. No call blocks, so a slow PC cannot stall the main loop.

use crate::pins;
use core::fmt::Write;
use cortex_m::{peripheral::NVIC, singleton};
use heapless::String;
use operant_board::{BoardId, USB_PRODUCT, frame::Frame};
use rp2040_hal::{pac, pac::Interrupt, usb::UsbBus};
use usb_device::{bus::UsbBusAllocator, prelude::*};
use usbd_serial::{CdcAcmClass, USB_CLASS_CDC};

/// The size of the largest packet that can be received.
pub const PACKET_BYTES: usize = 64;
/// Sending over 50 bytes at once can hang the USB controller (erratum RP2040-E15). A short packet
/// also ends the PC's read, so no empty one need follow it.
const MAX_SEND_BYTES: usize = 48;
/// Raspberry Pi's vendor and product ids for a Pico that is a serial port.
const VID_PID: UsbVidPid = UsbVidPid(0x2e8a, 0x000a);

/// A CDC-ACM port that sends one frame at a time.
pub struct UsbSerial {
    device: UsbDevice<'static, UsbBus>,
    port: CdcAcmClass<'static, UsbBus>,
    outgoing_frame: Frame,
    /// The number of bytes of `outgoing_frame` that the port has accepted.
    sent_length: usize,
    /// Whether bytes moved on this iteration of the main loop, so that there may be more.
    has_traffic: bool,
    /// Whether the cable had power when it was last checked.
    was_powered: bool,
}

/// Masks the interrupt, which has woken the main loop. The loop unmasks it before it next sleeps.
pub extern "C" fn handle_usb_interrupt() {
    NVIC::mask(Interrupt::USBCTRL_IRQ);
}

impl UsbSerial {
    /// Creates the port, with `id` as its serial number. Panics if it is called twice.
    pub fn new(bus: UsbBus, id: BoardId) -> Self {
        let bus = singleton!(: UsbBusAllocator<UsbBus> = UsbBusAllocator::new(bus)).unwrap();
        let serial_number = singleton!(: String<16> = String::new()).unwrap();
        write!(serial_number, "{id}").ok();
        let port = CdcAcmClass::new(bus, PACKET_BYTES as u16);
        let descriptors = StringDescriptors::default()
            .manufacturer("Operant")
            .product(USB_PRODUCT)
            .serial_number(serial_number);
        let device = UsbDeviceBuilder::new(bus, VID_PID)
            .strings(&[descriptors])
            .and_then(|builder| builder.max_packet_size_0(PACKET_BYTES as u8))
            .map(|builder| builder.device_class(USB_CLASS_CDC).build());
        let Ok(device) = device else { unreachable!() };
        Self {
            device,
            port,
            outgoing_frame: Frame::new(),
            sent_length: 0,
            has_traffic: false,
            was_powered: false,
        }
    }

    /// Polls the device, and returns the bytes that it read into `packet`, which may be none.
    pub fn receive_packet<'a>(&mut self, packet: &'a mut [u8; PACKET_BYTES]) -> &'a [u8] {
        self.update_pull_up();
        self.device.poll(&mut [&mut self.port]);
        let length = self.port.read_packet(packet).unwrap_or(0);
        self.has_traffic = length > 0;
        &packet[..length]
    }

    /// Returns whether the PC has requested the boot ROM by setting 1200 baud. Every version of the
    /// firmware must support this.
    pub fn is_flash_requested(&self) -> bool {
        self.port.line_coding().data_rate() == operant_board::FLASH_BAUD
    }

    /// Connects the D+ pull-up when USB power arrives, and disconnects it when the power goes.
    ///
    /// A board on its own supply must release D+ while the PC's port is off, or the PC may not
    /// find it again. Only a change is acted on, so a board without the Pico's sensing pin connects.
    fn update_pull_up(&mut self) {
        let is_powered = pins::has_usb_power();
        if is_powered != self.was_powered {
            self.was_powered = is_powered;
            // SAFETY: the driver changes this register only when the main loop calls it.
            let controller = unsafe { &*pac::USBCTRL_REGS::ptr() };
            controller
                .sie_ctrl()
                .modify(|_, w| w.pullup_en().bit(is_powered));
        }
    }

    /// Sends at most one packet, so that a long backlog keeps neither the PC nor a watchdog waiting.
    /// It calls `next_frame` only when the previous frame is completely sent.
    pub fn send_packet(&mut self, next_frame: impl FnOnce() -> Option<Frame>) {
        if self.device.state() != UsbDeviceState::Configured {
            return;
        }
        if self.sent_length == self.outgoing_frame.len() {
            let Some(frame) = next_frame() else { return };
            self.outgoing_frame = frame;
            self.sent_length = 0;
        }
        let end = self
            .outgoing_frame
            .len()
            .min(self.sent_length + MAX_SEND_BYTES);
        if let Ok(length) = self
            .port
            .write_packet(&self.outgoing_frame[self.sent_length..end])
        {
            self.sent_length += length;
            self.has_traffic = true;
        }
    }

    /// Sleeps until any interrupt, unless bytes have moved or one has occurred since the last sleep.
    pub fn sleep_if_idle(&self) {
        if !self.has_traffic {
            NVIC::unpend(Interrupt::USBCTRL_IRQ);
            // SAFETY: its handler shares nothing.
            unsafe { NVIC::unmask(Interrupt::USBCTRL_IRQ) };
            cortex_m::asm::wfe();
        }
    }
}
