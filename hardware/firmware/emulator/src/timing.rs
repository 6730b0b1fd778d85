//! Trials of the firmware's latency and accuracy, measured at its pins.
//!
//! Every random generator is seeded, so that runs of one image are comparable.

use crate::host::{Host, make_lever_config, make_switch_config};
use crate::measurement::Measurement;
use crate::pico::{MS, Nanos, Pico, US};
use crate::stamps::InputDriver;
use anyhow::{Result, ensure};
use fastrand::Rng;
use operant_board::sound::{Sound, Waveform};
use operant_board::*;

/// Output 1, which every reaction through the table toggles, and nothing else does.
const PROBE_MASK: u32 = 1;
/// Outputs 2 to 12, which each action sets at random.
const RANDOM_OUTPUTS_MASK: u32 = 0x0ffe;
/// A tone and noise, which play throughout on a board that has a speaker.
const SOUNDS_MASK: u32 = 0b11 << MAX_WIRED_OUTPUTS;

/// An output whose pulses all have one width.
#[derive(Clone, Copy)]
struct PulsedLine {
    line: u8,
    width_us: u32,
}

const PULSED_OUTPUTS: [PulsedLine; 4] = [
    PulsedLine {
        line: 12,
        width_us: 300,
    },
    PulsedLine {
        line: 13,
        width_us: 1_000,
    },
    PulsedLine {
        line: 14,
        width_us: 2_000,
    },
    PulsedLine {
        line: 15,
        width_us: 3_100,
    },
];
const SYNC_PULSES: PulsedLine = PulsedLine {
    line: SYNC_LINE.index() as u8,
    width_us: 700,
};

/// Returns a configuration with frequent sync pulses and two sounds, which load the processor.
fn make_loaded_config(spike_filter_us: u32) -> BoardConfig {
    let mut config = make_switch_config(100, spike_filter_us);
    config.sync = Some(SyncConfig {
        mean_interval_us: 20_000,
        width_us: SYNC_PULSES.width_us,
        seed: 1,
    });
    config.sounds[0] = Some(Sound::new(Waveform::Tone, 8e3, 0.4, 0.005));
    config.sounds[1] = Some(Sound::new(Waveform::Noise, 8e3, 0.4, 0.005));
    config
}

/// Returns an action that sets the probe to `probe_level`, sets eleven other outputs at random, and
/// starts one pulse.
fn make_random_action(probe_level: u32, rng: &mut Rng) -> OutputAction {
    let PulsedLine { line, width_us } = PULSED_OUTPUTS[rng.usize(..PULSED_OUTPUTS.len())];
    let train = PulseTrain {
        line: Line::new(line.into()),
        pulse_count: 1,
        width_us,
        period_us: width_us + 200,
        replaces_current: false,
    };
    OutputAction {
        held_outputs: (probe_level | SOUNDS_MASK | (rng.u32(..) & RANDOM_OUTPUTS_MASK)).into(),
        trains: [train].into(),
    }
}

/// Returns a full table, in which each input's next edge toggles the probe.
fn make_full_table(
    host: &Host,
    step_id: StepId,
    is_closed: &[bool; MAX_INPUTS],
    rng: &mut Rng,
) -> NextStepTable {
    let probe_level = !host.pico.output_levels() & PROBE_MASK;
    let mut events = vec![BoardEvent::Alarm];
    for line in InputSet::ALL
        .iter()
        .take(host.pico.model.input_count().into())
    {
        events.push(BoardEvent::Input {
            line,
            active: !is_closed[line.index()],
        });
    }
    NextStepTable {
        seen_event_count: host.event_count(),
        step_id,
        alarm_time: Some(Micros::from_secs(3_600)),
        entries: events
            .into_iter()
            .map(|event| (event, make_random_action(probe_level, rng)))
            .collect(),
    }
}

/// Closes the stream, and waits for its last event.
fn close_stream(host: &mut Host) -> Result<()> {
    host.send_command(CommandKind::Mark {
        number: 0,
        mark: MarkCommand::Close,
    })?;
    // The longest pulses are requested faster than they can be delivered, so some may be queued.
    while host
        .events
        .last()
        .is_none_or(|record| record.event != BoardEvent::Closed)
    {
        wait_for_next_event(host)?;
    }
    Ok(())
}

fn wait_for_next_event(host: &mut Host) -> Result<()> {
    let event_count = host.event_count();
    host.run_until(|host| host.event_count() > event_count)
}

/// Measures the delay from each of `edge_count` edges to the table's reaction, and pulse widths.
pub fn measure_reactions(
    pico: Pico,
    spike_filter_us: u32,
    edge_count: usize,
) -> Result<Vec<Measurement>> {
    let mut host = Host::connect(pico)?;
    let mut inputs = InputDriver::default();
    let mut rng = Rng::with_seed(spike_filter_us.into());
    let filter_time = Nanos::from(spike_filter_us) * US;
    host.open_stream(make_loaded_config(spike_filter_us))?;
    for _ in 0..edge_count {
        trigger_reaction(&mut host, &mut inputs, filter_time, &mut rng)?;
    }
    let reaction_times = host.pico.find_output_edges(0);
    close_stream(&mut host)?;

    ensure!(
        reaction_times.len() == edge_count,
        "{} reactions to {edge_count} edges",
        reaction_times.len()
    );
    let mut delays: Vec<_> = reaction_times
        .iter()
        .zip(&inputs.expected_events)
        .map(|(reaction_time, edge)| reaction_time - edge.time)
        .collect();
    delays.sort();
    ensure!(
        delays[0] + 2 * US >= filter_time,
        "a reaction came before the spike filter's time had elapsed"
    );

    // A filter's deadline may come just as the board has started on another edge.
    let worst_case_allowance = if filter_time > 0 { 35 * US } else { 25 * US };
    let mut measurements = inputs.measure_timestamps(&host)?;
    measurements.extend([
        Measurement::from_duration(
            "edge to output, median",
            delays[edge_count / 2],
            filter_time + 25 * US,
        ),
        Measurement::from_duration(
            "edge to output, worst",
            delays[edge_count - 1],
            filter_time + worst_case_allowance,
        ),
        measure_pulse_widths(&host.pico)?,
    ]);
    Ok(measurements)
}

/// Installs a table, toggles a random input, and waits for the reaction. The edge comes at a random
/// phase of a ping and of a second table, which half the time comes with a step from the PC.
fn trigger_reaction(
    host: &mut Host,
    inputs: &mut InputDriver,
    filter_time: Nanos,
    rng: &mut Rng,
) -> Result<()> {
    let first_table = make_full_table(host, host.next_step_id, &inputs.is_closed, rng);
    host.send_command(CommandKind::Update {
        step: None,
        table: Some(first_table),
    })?;
    host.ping_and_wait()?;

    let mut step = None;
    let mut table_step_id = host.next_step_id;
    if rng.bool() {
        let probe_level = host.pico.output_levels() & PROBE_MASK;
        step = Some(host.make_step(make_random_action(probe_level, rng)));
        table_step_id.0 += 1;
    }
    let second_table = make_full_table(host, table_step_id, &inputs.is_closed, rng);

    let earlier_event_count = host.events.len();
    let edge_time = host.pico.now + rng.u64(..800 * US);
    let line = rng.u8(..host.pico.model.input_count());
    inputs.schedule_toggle(&mut host.pico, edge_time, line)?;
    host.run_for(filter_time)?;
    host.send_command(CommandKind::Update {
        step,
        table: Some(second_table),
    })?;
    host.send_ping()?;
    let reaction = BoardEvent::StepHandled(StepPath::Table);
    host.run_until(|host| {
        host.events[earlier_event_count..]
            .iter()
            .any(|record| record.event == reaction)
    })
}

fn measure_pulse_widths(pico: &Pico) -> Result<Measurement> {
    let mut pulse_count = 0;
    let mut worst_error = 0;
    for PulsedLine { line, width_us } in PULSED_OUTPUTS.into_iter().chain([SYNC_PULSES]) {
        let edges = pico.find_output_edges(line);
        ensure!(!edges.is_empty(), "no pulse on line {line}");
        for pulse in edges.chunks(2) {
            let width = pulse[1] - pulse[0];
            worst_error = worst_error.max(width.abs_diff(Nanos::from(width_us) * US));
            pulse_count += 1;
        }
    }
    let name = format!("pulse width error, worst of {pulse_count}");
    Ok(Measurement::from_duration(name, worst_error, 10 * US))
}

/// Measures `edge_count` random edges at 2,000 a second, which do not wait for the board, while the
/// PC answers them as they arrive.
pub fn measure_sustained_load(pico: Pico, edge_count: usize) -> Result<Vec<Measurement>> {
    const MEAN_INTERVAL: Nanos = 500 * US;
    let mut host = Host::connect(pico)?;
    let mut inputs = InputDriver::default();
    let mut rng = Rng::with_seed(2);
    host.open_stream(make_loaded_config(50))?;
    let start_time = host.pico.now;
    let mut edge_time = start_time;
    for index in 0..edge_count as u64 {
        // Successive edges can coincide, but alternate between even and odd lines.
        edge_time = start_time + index * MEAN_INTERVAL + rng.u64(..MEAN_INTERVAL);
        let line = rng.u8(..host.pico.model.input_count() / 2) * 2 + (index % 2) as u8;
        inputs.schedule_toggle(&mut host.pico, edge_time, line)?;
    }
    let worst_latency = answer_edges_until(&mut host, &inputs, edge_time + 10 * MS, &mut rng)?;
    close_stream(&mut host)?;

    let mut measurements = inputs.measure_timestamps(&host)?;
    measurements.push(Measurement::from_duration(
        "edge to the PC, worst",
        worst_latency,
        5 * MS,
    ));
    measurements.push(measure_resend(&mut host)?);
    Ok(measurements)
}

/// Sends a new table whenever input events arrive, until `deadline`. Returns the longest time from
/// an edge to the arrival of its event.
fn answer_edges_until(
    host: &mut Host,
    inputs: &InputDriver,
    deadline: Nanos,
    rng: &mut Rng,
) -> Result<Nanos> {
    let mut received_count = 0;
    let mut is_closed = [false; MAX_INPUTS];
    let mut worst_latency = 0;
    while host.pico.now < deadline {
        let earlier_event_count = host.events.len();
        let earlier_received_count = received_count;
        host.receive_messages(deadline)?;
        for record in &host.events[earlier_event_count..] {
            let BoardEvent::Input { line, active } = record.event else {
                continue;
            };
            is_closed[line.index()] = active;
            if let Some(edge) = inputs.expected_events.get(received_count) {
                worst_latency = worst_latency.max(host.pico.now.abs_diff(edge.time));
            }
            received_count += 1;
        }
        if received_count > earlier_received_count {
            let table = make_full_table(host, host.next_step_id, &is_closed, rng);
            host.send_command(CommandKind::Update {
                step: None,
                table: Some(table),
            })?;
        }
    }
    Ok(worst_latency)
}

/// Requests every retained event again, and counts those that differ from their first copies.
fn measure_resend(host: &mut Host) -> Result<Measurement> {
    host.ping_and_wait()?;
    let oldest = host.status.oldest_retained;
    let event_count = host.event_count();
    let originals = host.events.split_off(oldest.0 as usize);
    host.send_command(CommandKind::Resend(oldest))?;
    while host.event_count() < event_count {
        wait_for_next_event(host)?;
    }
    let copies = &host.events[oldest.0 as usize..];
    let changed_count = originals
        .iter()
        .zip(copies)
        .filter(|(original, copy)| original != copy)
        .count();
    let name = format!(
        "events changed, of a backlog of {} sent again",
        originals.len()
    );
    Ok(Measurement::from_fault_count(name, changed_count))
}

/// Measures presses of one input while another chatters at 10 kHz to 1 MHz, and so does a third
/// that the session does not use.
pub fn measure_chatter(pico: Pico) -> Result<Vec<Measurement>> {
    const CHATTERING_LINE: u8 = 0;
    const PRESSED_LINE: u8 = 1;
    const UNUSED_LINE: u8 = 2;
    let mut host = Host::connect(pico)?;
    let mut inputs = InputDriver::default();
    let mut rng = Rng::with_seed(3);
    let mut config = make_lever_config();
    config.inputs[usize::from(UNUSED_LINE)].is_enabled = false;
    host.open_stream(config)?;
    for edge_interval in [50 * US, 5 * US, US / 2] {
        schedule_chatter(&mut host.pico, CHATTERING_LINE, edge_interval)?;
        schedule_chatter(&mut host.pico, UNUSED_LINE, 5 * US)?;
        // The first press comes before the chattering line is muted.
        for index in 0..12 {
            let time = host.pico.now + index * 10 * MS + rng.u64(..60 * edge_interval);
            inputs.schedule_toggle(&mut host.pico, time, PRESSED_LINE)?;
        }
        host.run_for(CHATTER_DURATION + 60 * MS)?;
    }
    let false_responses = host.find_timestamps(|event| matches!(event, BoardEvent::Input { line, .. } if line.index() != usize::from(PRESSED_LINE)));
    let chatter_event = BoardEvent::Chatter {
        line: Line::new(CHATTERING_LINE.into()),
    };
    ensure!(host.count_events(chatter_event) > 0, "no chatter reported");

    // The line must work again once it has stopped chattering.
    for delay in [10 * MS, 20 * MS] {
        let time = host.pico.now + delay;
        inputs.schedule_toggle(&mut host.pico, time, CHATTERING_LINE)?;
    }
    host.run_for(30 * MS)?;
    let mut measurements = inputs.measure_timestamps(&host)?;
    measurements.push(Measurement::from_fault_count(
        "chatter taken for responses",
        false_responses.len(),
    ));
    Ok(measurements)
}

const CHATTER_DURATION: Nanos = 120 * MS;

/// Schedules an edge on `line` every `edge_interval`, for the next [`CHATTER_DURATION`].
fn schedule_chatter(pico: &mut Pico, line: u8, edge_interval: Nanos) -> Result<()> {
    for index in 0..CHATTER_DURATION / edge_interval {
        pico.schedule_switch(pico.now + index * edge_interval, line, index % 2 == 0)?;
    }
    Ok(())
}
