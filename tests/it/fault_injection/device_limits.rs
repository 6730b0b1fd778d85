//! Generates random protocols on every kind of device, and checks that none exceeds a limit.

use super::faults::choose_item;
use super::observer::count_onsets;
use super::simulation::Simulation;
use crate::support::{MICROS_PER_MS, SessionFixture};
use operant_board::{MAX_PULSE_DELAY, Micros};
use operant_formats::document::SourceFile;
use operant_protocol::engine::SessionLimits;
use operant_random::SeededRng;
use operant_session::log::{LogReader, LogRow, ProgramSource, RowKind};

/// The limits are low enough for six seconds to reach them.
const WIRING: &str = r#"
[devices]
lever = { input = 1, output = 1, retractable = true }
key = { kind = "light", input = 2, output = 2 }
poke = { kind = "beam", input = 3 }
spout = { kind = "lickometer", input = 4 }
trigger = { kind = "ttl", input = 5 }
fan = { kind = "fan", output = 3 }
grid = { kind = "shocker", output = 4, longest_on = "0.6 s", most_activations = 6, total_on = "2 s" }
feeder = { kind = "feeder", output = 5, pulse = "50 ms", every = "300 ms" }
decoy = { kind = "decoy", output = 6, pulse = "50 ms", every = "300 ms" }
dipper = { kind = "dipper", output = 7, pulse = "200 ms", every = "300 ms", most_activations = 12 }
valve = { kind = "valve", output = 8, pulse = "20 ms", every = "300 ms", total_on = "250 ms" }
pump = { kind = "pump", output = 9, pulse = "178 ms", every = "300 ms", most_activations = 8 }
shocker = { kind = "shocker", output = 10, pulse = "150 ms", every = "300 ms", longest_on = "0.4 s", most_activations = 10, total_on = "1.4 s" }
laser = { kind = "laser", output = 11, pulse = "10 ms", every = "300 ms", longest_on = "15 ms", total_on = "145 ms" }
cue = { kind = "light", output = 12, pulse = "250 ms", every = "300 ms" }
tone = { kind = "sound", output = 13, pulse = "100 ms", every = "300 ms", longest_on = "0.2 s" }
camera = { kind = "ttl", output = 14, pulse = "1 ms", every = "300 ms" }
"#;
const PULSE_PERIOD_US: u64 = 300 * MICROS_PER_MS;
const MAX_PELLETS: u32 = 15;
const FEEDER_LINE_INDEX: usize = 4;

struct OutputLimits {
    /// The output's number in `WIRING`, from 1.
    output_number: usize,
    max_on_ms: u64,
    max_activation_count: Option<usize>,
    max_total_ms: Option<u64>,
}

/// The limits of `WIRING`, restated so that the check does not depend on the product's parser.
#[rustfmt::skip]
const EXPECTED_OUTPUT_LIMITS: [OutputLimits; 9] = [
    OutputLimits { output_number: 4, max_on_ms: 600, max_activation_count: Some(6), max_total_ms: Some(2000) },
    OutputLimits { output_number: 5, max_on_ms: 50, max_activation_count: None, max_total_ms: None },
    OutputLimits { output_number: 6, max_on_ms: 50, max_activation_count: None, max_total_ms: None },
    OutputLimits { output_number: 7, max_on_ms: 200, max_activation_count: Some(12), max_total_ms: None },
    OutputLimits { output_number: 8, max_on_ms: 20, max_activation_count: None, max_total_ms: Some(250) },
    OutputLimits { output_number: 9, max_on_ms: 178, max_activation_count: Some(8), max_total_ms: None },
    OutputLimits { output_number: 10, max_on_ms: 400, max_activation_count: Some(10), max_total_ms: Some(1400) },
    OutputLimits { output_number: 11, max_on_ms: 15, max_activation_count: None, max_total_ms: Some(145) },
    OutputLimits { output_number: 13, max_on_ms: 200, max_activation_count: None, max_total_ms: None },
];
const INPUT_DEVICES: [&str; 5] = ["lever", "key", "poke", "spout", "trigger"];
const HELD_DEVICES: [&str; 4] = ["lever", "key", "fan", "grid"];
const QUEUED_DEVICES: [&str; 4] = ["feeder", "decoy", "dipper", "valve"];
const IMMEDIATE_DEVICES: [&str; 6] = ["pump", "shocker", "laser", "cue", "tone", "camera"];

/// Returns a random `deliver` entry in TOML, and sometimes a `cancel` entry.
fn generate_actions(rng: &mut SeededRng) -> Vec<String> {
    let devices = [&QUEUED_DEVICES[..], &IMMEDIATE_DEVICES].concat();
    let mut deliveries = Vec::new();
    for device in &devices {
        let count = match rng.sample_index(200) {
            // This count is negative, and so a fault, after two lever presses.
            0 => "'1 - lever.responses'",
            _ => choose_item(rng, &["1", "1", "1", "2", "4", "30"]),
        };
        let mut overlap = choose_item(rng, &["", ", overlap = 'restart'", ", overlap = 'drop'"]);
        if !IMMEDIATE_DEVICES.contains(device) {
            overlap = "";
        }
        if rng.sample_index(9) == 0 {
            deliveries.push(format!("{device} = {{ count = {count}{overlap} }}"));
        }
    }
    let mut entries = vec![format!("deliver = {{ {} }}", deliveries.join(", "))];
    if rng.sample_index(5) == 0 {
        entries.push(format!("cancel = '{}'", choose_item(rng, &devices)));
    }
    entries
}

/// Returns a random rule on an input, for a state machine whose state names start with `prefix`.
fn generate_rule(rng: &mut SeededRng, prefix: &str, state_count: usize) -> String {
    let trigger = choose_item(rng, &["response", "response", "release"]);
    let mut entries = vec![format!(
        "{trigger} = '{}'",
        choose_item(rng, &INPUT_DEVICES)
    )];
    entries.extend(generate_actions(rng));
    match rng.sample_index(40) {
        0 => entries.push("goto = 'end'".into()),
        1..16 => entries.push(format!(
            "goto = '{prefix}{}'",
            rng.sample_index(state_count)
        )),
        _ => {}
    }
    format!("{{ {} }},\n", entries.join(", "))
}

fn generate_state(rng: &mut SeededRng, prefix: &str, index: usize, state_count: usize) -> String {
    let mut held_devices = Vec::new();
    for device in HELD_DEVICES {
        let inverse_probability = if device == "grid" { 8 } else { 2 };
        if rng.sample_index(inverse_probability) == 0 {
            held_devices.push(device);
        }
    }
    let actions = generate_actions(rng).join("\n");
    let mut text = format!("[states.{prefix}{index}]\nhold = {held_devices:?}\n{actions}\n");

    let timeout_ms = choose_item(rng, &[60, 150, 178, 300, 700, 2000]);
    let next_index = (index + 1) % state_count;
    text += &format!("when = [\n{{ after = '{timeout_ms} ms', goto = '{prefix}{next_index}' }},\n");
    for _ in 0..rng.sample_index(4) {
        text += &generate_rule(rng, prefix, state_count);
    }
    text + "]\n"
}

/// Returns a fixture whose protocol has one or two random state machines.
pub fn generate_fixture(seed: u64) -> SessionFixture {
    let rng = &mut SeededRng::new(seed, "test", "protocol");
    let prefixes = &["a", "b"][..1 + rng.sample_index(2)];
    let start: Vec<_> = prefixes.iter().map(|prefix| format!("{prefix}0")).collect();
    let mut text = format!(
        "start = {start:?}\nends.after = 'session_length'\nparams.session_length = '6 s'\n"
    );
    for prefix in prefixes {
        let state_count = 1 + rng.sample_index(3);
        for index in 0..state_count {
            text += &generate_state(rng, prefix, index, state_count);
        }
    }

    let protocol = SourceFile::new("random.toml", text);
    let wiring = SourceFile::new("all.toml", WIRING);
    SessionFixture {
        program_source: ProgramSource::new(protocol, wiring, Vec::new()),
        seed,
        limits: SessionLimits {
            max_pellets: MAX_PELLETS,
            ..SessionLimits::default()
        },
    }
}

/// Returns the observed duration of each activation of the line with index `line`, over all boots.
fn list_on_durations_us(simulation: &Simulation, line: usize) -> Vec<u64> {
    let mut on_times_us = Vec::new();
    for observer in &simulation.observers_by_boot {
        let edges: Vec<_> = observer
            .outputs
            .iter()
            .filter(|edge| edge.line == line)
            .collect();
        for pair in edges.chunks(2) {
            let off_time = match pair.get(1) {
                Some(offset) => offset.time,
                None => observer.reset_time,
            };
            on_times_us.push(off_time.0 - pair[0].time.0);
        }
    }
    on_times_us
}

/// Asserts that the observed outputs are within `EXPECTED_OUTPUT_LIMITS` and the pellet ceiling.
pub fn check_limits(simulation: &Simulation) {
    for limits in EXPECTED_OUTPUT_LIMITS {
        let output = limits.output_number;
        let on_times_us = list_on_durations_us(simulation, output - 1);
        if let Some(max_count) = limits.max_activation_count {
            assert!(
                on_times_us.len() <= max_count,
                "output {output} turned on {} times",
                on_times_us.len()
            );
        }
        if let Some(max_total_ms) = limits.max_total_ms {
            let total_us: u64 = on_times_us.iter().sum();
            assert!(
                total_us <= max_total_ms * MICROS_PER_MS,
                "output {output}: {on_times_us:?}"
            );
        }
        for &on_time_us in &on_times_us {
            assert!(
                on_time_us <= limits.max_on_ms * MICROS_PER_MS,
                "output {output}: {on_times_us:?}"
            );
        }
    }
    for observer in &simulation.observers_by_boot {
        assert!(count_onsets(&observer.outputs, FEEDER_LINE_INDEX) <= MAX_PELLETS);
    }
}

/// Asserts that each pulse of an immediate device is on time for a requested train.
pub fn check_pulse_latency(simulation: &Simulation) {
    let mut due_times = IMMEDIATE_DEVICES.map(|_| Vec::new());
    let reader = LogReader::new(simulation.get_synced_log(), "events.csv").unwrap();
    reader
        .for_each_row(|row| {
            if let Some(index) = IMMEDIATE_DEVICES.iter().position(|&name| name == row.name) {
                update_due_times(&mut due_times[index], row);
            }
        })
        .unwrap();
}

/// Adds the due times of a requested train, or removes the one that an onset satisfies.
fn update_due_times(due_times: &mut Vec<Micros>, row: &LogRow) {
    match row.kind {
        RowKind::Deliver => {
            for index in 0..u64::from(row.value_as_count()) {
                due_times.push(row.time + Micros(index * PULSE_PERIOD_US));
            }
        }
        RowKind::Output if row.value_as_count() == 1 => {
            let matching_index = due_times
                .iter()
                .position(|&due| (due..=due + MAX_PULSE_DELAY).contains(&row.time));
            let Some(index) = matching_index else {
                panic!("the pulse is late: {row:?}");
            };
            due_times.remove(index);
        }
        _ => {}
    }
}
