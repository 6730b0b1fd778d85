//! Trials of what the outputs do at power-on and after failures.

use crate::host::{Host, make_lever_config};
use crate::measurement::Measurement;
use crate::pico::{MS, Pico, US};
use anyhow::{Result, bail, ensure};
use operant_board::*;

const FAN_OUTPUT_MASK: u32 = 1 << 15;
/// The unique id of the flash chip that `js/chip.js` emulates.
const EXPECTED_BOARD_ID: &str = "e6605838832a5c2f";
/// The one output that has a maximum on-time.
const LIMITED_OUTPUT: u8 = 6;
const MAX_ON_US: u32 = 150_000;
const ORDINARY_BAUD: u32 = 115_200;

/// Whether a bare Pico has the jumper that keeps output 16 on in the safe state.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FanJumper {
    Absent,
    Fitted,
}

/// Checks the safe levels at power-on, at an output's limit, without the PC, and after a fault.
pub fn measure_safe_levels(mut pico: Pico, fan_jumper: FanJumper) -> Result<Vec<Measurement>> {
    let mut safe_levels = 0;
    if fan_jumper == FanJumper::Fitted {
        pico.connect_fan_jumper()?;
        safe_levels = FAN_OUTPUT_MASK;
    }
    let mut host = Host::connect(pico)?;
    check_identity(&host, safe_levels)?;
    let mut measurements = vec![measure_power_on(&host.pico, safe_levels)];
    check_usb_pull_up(&mut host)?;

    let mut config = make_lever_config();
    config.outputs[usize::from(LIMITED_OUTPUT)].max_on_us = Some(MAX_ON_US);
    host.open_stream(config)?;
    check_output_pins(&mut host, safe_levels)?;
    measurements.push(measure_on_time_limit(&mut host, safe_levels)?);

    let all_outputs = host.pico.model.output_mask();
    resume_and_hold(&mut host, all_outputs & !(1 << LIMITED_OUTPUT), safe_levels)?;
    measurements.push(measure_pc_loss(&mut host, safe_levels)?);

    resume_and_hold(&mut host, all_outputs, safe_levels)?;
    measurements.extend(measure_processor_fault(&mut host.pico, safe_levels)?);
    Ok(measurements)
}

fn check_identity(host: &Host, safe_levels: u32) -> Result<()> {
    let identity = host.status.identity;
    let model = host.pico.model;
    ensure!(
        identity.on_when_safe.bits() == safe_levels
            && !identity.is_simulated
            && identity.capabilities.input_count == model.input_count()
            && u32::from(identity.capabilities.output_count) == model.output_mask().count_ones(),
        "the board reports the wrong identity: {identity:?}"
    );
    ensure!(
        host.pico.usb_strings == [USB_PRODUCT, EXPECTED_BOARD_ID]
            && identity.board_id.to_string() == EXPECTED_BOARD_ID,
        "the board's id is {} and its USB strings are {:?}",
        identity.board_id,
        host.pico.usb_strings
    );
    Ok(())
}

fn measure_power_on(pico: &Pico, safe_levels: u32) -> Measurement {
    let changes = &pico.output_changes[1..];
    let mut fault_count = changes
        .iter()
        .filter(|change| change.value != safe_levels)
        .count();
    if pico.output_levels() != safe_levels {
        fault_count += 1;
    }
    Measurement::from_fault_count("unsafe levels at power-on", fault_count)
}

fn check_usb_pull_up(host: &mut Host) -> Result<()> {
    ensure!(
        host.pico.is_attached,
        "a board that cannot sense USB power does not connect"
    );
    for is_powered in [true, false, true] {
        host.pico.set_usb_power(is_powered)?;
        host.run_for(25 * MS)?;
        ensure!(
            host.pico.is_attached == is_powered,
            "D+ does not follow USB power"
        );
    }
    Ok(())
}

/// Holds each output alone, then none, and then all, which it leaves on.
fn check_output_pins(host: &mut Host, safe_levels: u32) -> Result<()> {
    let all_outputs = host.pico.model.output_mask();
    let single_outputs = (0..all_outputs.count_ones()).map(|line| 1 << line);
    for levels in single_outputs.chain([0, all_outputs]) {
        host.hold_outputs(levels)?;
        ensure!(
            host.pico.output_levels() == levels | safe_levels,
            "wrong pins for {levels:#06x}"
        );
    }
    Ok(())
}

/// Waits for [`LIMITED_OUTPUT`], which must be on, to reach its limit.
fn measure_on_time_limit(host: &mut Host, safe_levels: u32) -> Result<Measurement> {
    host.run_for(200 * MS)?;
    let [.., on_time, off_time] = host.pico.find_output_edges(LIMITED_OUTPUT)[..] else {
        bail!("the limited output did not turn on and off");
    };
    let limit_event = BoardEvent::LimitReached {
        line: Line::new(LIMITED_OUTPUT.into()),
        limit: LimitKind::LongestOn,
    };
    ensure!(
        host.count_events(limit_event) == 1,
        "the limit is not recorded"
    );
    ensure!(
        host.pico.output_levels() == safe_levels,
        "outputs are on after a limit"
    );
    let error = (off_time - on_time).abs_diff(u64::from(MAX_ON_US) * US);
    Ok(Measurement::from_duration(
        "error of a longest on-time",
        error,
        50 * US,
    ))
}

fn resume_and_hold(host: &mut Host, levels: u32, safe_levels: u32) -> Result<()> {
    host.apply_mark(MarkCommand::Resume)?;
    host.hold_outputs(levels)?;
    ensure!(
        host.pico.output_levels() != safe_levels,
        "the session did not resume"
    );
    Ok(())
}

fn measure_pc_loss(host: &mut Host, safe_levels: u32) -> Result<Measurement> {
    host.ping_and_wait()?;
    host.sends_pings = false;
    host.run_for(1_100 * MS)?;
    host.sends_pings = true;
    ensure!(
        host.pico.output_levels() == safe_levels,
        "outputs are on without a PC"
    );
    ensure!(
        host.count_events(BoardEvent::EnteredSafeState(SafeCause::Watchdog)) == 1,
        "the watchdog's timeout is not recorded"
    );
    let delay = host.pico.last_output_change_time() - host.last_ping_time;
    Ok(Measurement::from_duration(
        "last word from the PC to safe levels",
        delay,
        1_000 * MS,
    ))
}

fn measure_processor_fault(pico: &mut Pico, safe_levels: u32) -> Result<[Measurement; 2]> {
    let fault_time = pico.now;
    pico.inject_fault()?;
    while !pico.has_reset && pico.now < fault_time + 1_000 * MS {
        pico.run_until(pico.now + MS)?;
    }
    ensure!(
        pico.output_levels() == safe_levels && !pico.has_chamber_power(),
        "outputs or power are on after a fault"
    );
    let safe_delay = pico.last_output_change_time() - fault_time;
    Ok([
        Measurement::from_duration("processor fault to safe levels", safe_delay, 10 * US),
        Measurement::from_duration("processor fault to reset", pico.now - fault_time, 300 * MS),
    ])
}

/// Checks that the chamber has power only while a session runs, and that the board detects both a
/// loss of power and a welded relay.
pub fn measure_cut_off(pico: Pico) -> Result<Vec<Measurement>> {
    const POWER_LOSS: BoardEvent = BoardEvent::EnteredSafeState(SafeCause::CutOff);
    let mut host = Host::connect(pico)?;
    host.run_for(200 * MS)?;
    ensure!(
        host.pico.power_changes.is_empty(),
        "an idle chamber has power"
    );
    host.open_stream(make_lever_config())?;
    host.hold_outputs(1)?;
    ensure!(
        host.pico.power_changes.len() == 1
            && host.pico.power_changes[0].time + 300 * MS <= host.pico.last_output_change_time(),
        "an output turned on before the power had settled"
    );

    let press_time = host.pico.now;
    host.pico.write_command("stopped 1")?;
    host.run_for(20 * MS)?;
    ensure!(
        host.count_events(POWER_LOSS) == 1 && host.pico.output_levels() == 0,
        "the stop button is not recorded"
    );
    let stop_delay = host.pico.last_output_change_time() - press_time;
    host.apply_mark(MarkCommand::Resume)?;
    ensure!(
        host.count_events(POWER_LOSS) == 2,
        "the session resumed with no power"
    );
    host.pico.write_command("stopped 0")?;
    host.apply_mark(MarkCommand::Resume)?;
    host.hold_outputs(1)?;
    ensure!(
        host.count_events(POWER_LOSS) == 2 && host.pico.output_levels() == 1,
        "the session did not resume"
    );

    host.apply_mark(MarkCommand::EnterSafeState(SafeCause::Paused))?;
    // The request for power lasts 1 s, and the relay is reported as stuck 2 s after that.
    host.run_for(3_200 * MS)?;
    ensure!(
        !host.pico.has_chamber_power() && !host.status.is_cut_off_stuck,
        "a safe chamber has power"
    );
    host.pico.write_command("welded 1")?;
    host.run_for(200 * MS)?;
    ensure!(
        host.status.is_cut_off_stuck,
        "a welded relay is not reported"
    );
    Ok(vec![Measurement::from_duration(
        "stop button to safe levels and its record",
        stop_delay,
        MS,
    )])
}

/// Checks that the board restarts in its boot ROM on request, but not during a session.
pub fn measure_flash_requests(pico: Pico) -> Result<Vec<Measurement>> {
    let mut host = Host::connect(pico)?;
    set_baud_rate(&mut host, ORDINARY_BAUD)?;
    host.open_stream(make_lever_config())?;
    set_baud_rate(&mut host, FLASH_BAUD)?;
    set_baud_rate(&mut host, ORDINARY_BAUD)?;
    let fault_count = usize::from(host.pico.is_in_boot_rom);

    host.apply_mark(MarkCommand::Close)?;
    set_baud_rate(&mut host, FLASH_BAUD)?;
    ensure!(
        host.pico.is_in_boot_rom,
        "an idle board does not restart to be flashed"
    );
    Ok(vec![Measurement::from_fault_count(
        "restarts unasked, or in a session",
        fault_count,
    )])
}

/// Sets the port's baud rate, and runs for long enough that the board could restart.
fn set_baud_rate(host: &mut Host, baud: u32) -> Result<()> {
    host.pico.write_command(&format!("baud {baud}"))?;
    host.run_for(150 * MS)
}
