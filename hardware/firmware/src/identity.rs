//! The ids that distinguish this board from others, and this boot from the previous one.

use operant_board::{BoardId, BootId};
use rp2040_hal::{pac, rom_data};

/// The flash chip's command that returns its id, after some dummy bytes.
const READ_UNIQUE_ID: u8 = 0x4b;
const DUMMY_BYTES: usize = 4;
const ID_BYTES: usize = 8;

const RANDOM_BIT_COUNT: u32 = 512;
const CYCLES_BETWEEN_BITS: u32 = 100;
const FNV_OFFSET_BASIS: u32 = 0x811c_9dc5;
const FNV_PRIME: u32 = 0x0100_0193;

/// Returns the flash chip's unique id. It leaves the flash unmapped, so the program must run
/// wholly from RAM.
pub fn read_board_id(spi: &pac::XIP_SSI, flash_pins: &pac::IO_QSPI) -> BoardId {
    // SAFETY: nothing reads the flash after the reset handler.
    unsafe {
        rom_data::connect_internal_flash();
        rom_data::flash_exit_xip();
    }
    let chip_select = flash_pins.gpio_qspiss().gpio_ctrl();
    chip_select.modify(|_, w| w.outover().low());
    // Reading the register back waits for the write.
    chip_select.read();
    // The bytes that precede the id are shifted out of the top of `id`.
    let mut id = 0;
    for byte in [READ_UNIQUE_ID]
        .into_iter()
        .chain([0; DUMMY_BYTES + ID_BYTES])
    {
        spi.dr0().write(|w| unsafe { w.bits(byte.into()) });
        while spi.sr().read().rfne().bit_is_clear() {}
        id = (id << 8) | u64::from(spi.dr0().read().bits() as u8);
    }
    chip_select.modify(|_, w| w.outover().high());
    BoardId(id)
}

/// Returns a random id from the ring oscillator, which drifts against the crystal. Its bits are
/// biased, so many are hashed together with FNV-1a.
pub fn generate_boot_id(oscillator: &pac::ROSC) -> BootId {
    let mut hash = FNV_OFFSET_BASIS;
    for _ in 0..RANDOM_BIT_COUNT {
        cortex_m::asm::delay(CYCLES_BETWEEN_BITS);
        let bit = oscillator.randombit().read().randombit().bit();
        hash = (hash ^ u32::from(bit)).wrapping_mul(FNV_PRIME);
    }
    BootId(hash)
}
