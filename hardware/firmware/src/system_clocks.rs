//! Runs the processor at 200 MHz, its highest rated speed, which needs the core at 1.15 V.

use rp2040_hal::clocks::ClocksManager;
use rp2040_hal::fugit::HertzU32;
use rp2040_hal::pac::{self, vreg_and_chip_reset::vreg::VSEL_A};
use rp2040_hal::pll::{PLLConfig, common_configs::PLL_USB_48MHZ, setup_pll_blocking};
use rp2040_hal::{vreg, xosc};

pub const CRYSTAL_FREQUENCY: HertzU32 = HertzU32::MHz(12);
const PLL_200MHZ: PLLConfig = PLLConfig {
    vco_freq: HertzU32::MHz(1200),
    refdiv: 1,
    post_div1: 6,
    post_div2: 1,
};
/// Some crystals need far more than the usual millisecond to start.
const CRYSTAL_START_MS: u32 = 64;

/// Starts the crystal and both PLLs. Returns `None` if any of them cannot be configured.
pub fn init(
    crystal: pac::XOSC,
    clocks: pac::CLOCKS,
    system_pll: pac::PLL_SYS,
    usb_pll: pac::PLL_USB,
    regulator: &mut pac::VREG_AND_CHIP_RESET,
    resets: &mut pac::RESETS,
) -> Option<ClocksManager> {
    // The voltage settles while the crystal starts.
    vreg::set_voltage(regulator, VSEL_A::VOLTAGE1_15);
    let crystal =
        xosc::setup_xosc_blocking_custom_delay(crystal, CRYSTAL_FREQUENCY, CRYSTAL_START_MS)
            .ok()?;
    let mut clocks = ClocksManager::new(clocks);
    let system_pll = setup_pll_blocking(
        system_pll,
        CRYSTAL_FREQUENCY,
        PLL_200MHZ,
        &mut clocks,
        resets,
    )
    .ok()?;
    let usb_pll = setup_pll_blocking(
        usb_pll,
        CRYSTAL_FREQUENCY,
        PLL_USB_48MHZ,
        &mut clocks,
        resets,
    )
    .ok()?;
    clocks.init_default(&crystal, &system_pll, &usb_pll).ok()?;
    Some(clocks)
}
