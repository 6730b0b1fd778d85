//! The next-step table changes the latency of outputs, and never the protocol's decisions.
//!
//! The same input edges are run with empty tables over an instant link, and then with real tables
//! over links that delay, repeat and drop them.

use crate::support::edges::{EdgeLog, EdgesByDevice};
use crate::support::rig::VirtualRig;
use crate::support::{MICROS_PER_MS, MICROS_PER_SECOND, SessionFixture, get_seed_range};
use itertools::Itertools;
use operant_board::frame::{self, Decoder};
use operant_board::{Command, CommandKind, Micros, NextStepTable};
use operant_protocol::engine::{Effects, Engine, Stimulus};
use operant_random::SeededRng;
use operant_sim::{InputEdge, InputScript};

/// The effect of a press depends on how long the state, the session or the press has lasted.
const ELAPSED_TIME_PROTOCOL: &str = r#"ends = { after = "40 s" }
[variables]
waited = "0 s"
[states.ready]
hold = ["left_lever", "right_lever"]
when = [
    { response = "left_lever", if = "state_time < 300 ms", goto = "early" },
    { response = "left_lever", goto = "late" },
    { response = "right_lever", set = { waited = "state_time" }, goto = "branch" },
    { release = "magazine", if = "response_duration > 200 ms", goto = "late" },
    { after = "900 ms", goto = "early" },
]
[states.branch]
when = [{ if = "waited > 400 ms", goto = "late" }, { goto = "brief" }]
[states.brief]    # over before its table may have arrived
hold = ["house_light"]
when = [
    { response = ["left_lever", "magazine"], goto = "late" },
    { release = ["left_lever", "magazine"], goto = "late" },
    { after = "2 ms", goto = "early" },
]
[states.early]
hold = ["left_key"]
when = [{ response = "magazine", goto = "late" }, { after = "250 ms", goto = "ready" }]
[states.late]
hold = ["right_key"]
deliver = { feeder = "1 if session_time < 20 s else 2" }
when = [{ after = "700 ms", goto = "ready" }]
"#;

/// The kinds of row that record an input or a decision of the protocol.
const DECISION_KINDS: [&str; 9] = [
    "input", "state", "requires", "earned", "set", "deliver", "trial", "column", "end",
];
/// The shortest time between two edges of one input.
const MIN_EDGE_SPACING: u64 = 6 * MICROS_PER_MS;

/// How tables are altered on their way to the board.
#[derive(Clone, Copy, Debug, PartialEq)]
enum TableFaultMode {
    /// Every table loses its entries.
    Empty,
    Intact,
    /// One table in three is replaced by the previous one.
    Stale,
    /// One table in three is dropped, with its alarm.
    Dropped,
}

/// A link's faults, and the output latency that is permitted with them.
#[derive(Clone, Copy, Debug)]
struct LinkCase {
    table_mode: TableFaultMode,
    max_delay_us: u64,
    max_allowed_latency_us: u64,
}

const LINK_CASES: [LinkCase; 4] = [
    LinkCase {
        table_mode: TableFaultMode::Intact,
        max_delay_us: 0,
        max_allowed_latency_us: 0,
    },
    LinkCase {
        table_mode: TableFaultMode::Intact,
        max_delay_us: 10 * MICROS_PER_MS,
        max_allowed_latency_us: 50 * MICROS_PER_MS,
    },
    LinkCase {
        table_mode: TableFaultMode::Stale,
        max_delay_us: 2 * MICROS_PER_MS,
        max_allowed_latency_us: 450 * MICROS_PER_MS,
    },
    LinkCase {
        table_mode: TableFaultMode::Dropped,
        max_delay_us: 2 * MICROS_PER_MS,
        max_allowed_latency_us: 450 * MICROS_PER_MS,
    },
];

/// Applies a [`TableFaultMode`] to the commands that the daemon sends.
struct TableFaultInjector {
    mode: TableFaultMode,
    rng: SeededRng,
    last_intact_table: Option<NextStepTable>,
    was_previous_faulty: bool,
}

impl TableFaultInjector {
    /// Decodes the commands in `bytes`, alters their tables, and encodes them again.
    fn rewrite_chunk(&mut self, mut bytes: &[u8]) -> Vec<u8> {
        let mut decoder = Decoder::default();
        let mut rewritten = Vec::new();
        while let Some(decoded) = decoder.decode_next(&mut bytes) {
            let mut command: Command = decoded.unwrap();
            if let CommandKind::Update { table, .. } = &mut command.kind
                && let Some(original) = table.take()
            {
                *table = self.alter_table(original);
            }
            rewritten.extend(frame::encode(&command));
        }
        rewritten
    }

    /// Returns the table that the board receives instead of `table`.
    fn alter_table(&mut self, mut table: NextStepTable) -> Option<NextStepTable> {
        // Two consecutive tables are never faulty, which bounds how late a step can be.
        let is_faulty = !self.was_previous_faulty && self.rng.sample_index(2) == 0;
        self.was_previous_faulty = is_faulty;
        match self.mode {
            TableFaultMode::Empty => table.entries.clear(),
            TableFaultMode::Dropped if is_faulty => return None,
            TableFaultMode::Stale if is_faulty => return self.last_intact_table.clone(),
            _ => self.last_intact_table = Some(table.clone()),
        }
        Some(table)
    }
}

fn draw_below(rng: &mut SeededRng, bound: u64) -> u64 {
    rng.sample_index(bound as usize) as u64
}

/// Draws a time after `now` that is often within 1 µs of `now` or of the engine's next deadline.
fn draw_edge_time(rng: &mut SeededRng, engine: &Engine, now: u64) -> u64 {
    let near_deadline = engine
        .next_deadline()
        .filter(|deadline| deadline.0 < now + MICROS_PER_SECOND);
    let time = match (draw_below(rng, 8), near_deadline) {
        (0..3, Some(deadline)) => deadline.0 + draw_below(rng, 3) - 1,
        (3, _) => now + 1,
        (4, _) => now + draw_below(rng, 3 * MICROS_PER_MS),
        _ => now + draw_below(rng, 400 * MICROS_PER_MS),
    };
    time.max(now + 1)
}

/// Generates a session's input edges, which race the protocol's deadlines and each other.
fn generate_racing_edges(fixture: &SessionFixture) -> Vec<InputEdge> {
    let config = fixture.compile_config();
    let wiring = &config.program.wiring;
    let devices = ["left_lever", "right_lever", "magazine"]
        .map(|name| wiring.find_device_by_name(name).unwrap());
    let mut rng = SeededRng::new(fixture.seed, "test", "edges");
    let mut engine = Engine::new(config.clone());
    let mut effects = Effects::default();
    engine.handle_stimulus(Micros::ZERO, Stimulus::Start, &mut effects);

    let mut edges = Vec::new();
    let mut now = 0;
    let mut earliest_edge_times = [0; 3];
    while engine.end_reason().is_none() {
        let time = draw_edge_time(&mut rng, &engine, now);
        let device_index = rng.sample_index(devices.len());
        if time < earliest_edge_times[device_index] {
            continue;
        }
        let device = devices[device_index];
        let is_active = !engine.is_input_active(device);
        engine.handle_stimulus(
            Micros(time),
            Stimulus::InputEdge { device, is_active },
            &mut effects,
        );
        let line = wiring.devices[device].input.unwrap();
        edges.push(InputEdge {
            at: Micros(time),
            line,
            is_active,
        });
        now = time;
        earliest_edge_times[device_index] = time + MIN_EDGE_SPACING;
    }
    edges
}

/// Runs a session with tables altered as `mode` says, asserts that it replays, and returns its log.
fn run_with_table_mode(
    fixture: &SessionFixture,
    edges: &[InputEdge],
    mode: TableFaultMode,
    max_delay_us: u64,
) -> String {
    let mut rig = VirtualRig::new(fixture, max_delay_us, InputScript::new(edges.into()));
    let mut injector = TableFaultInjector {
        mode,
        rng: SeededRng::new(fixture.seed, "test", "tables"),
        last_intact_table: None,
        was_previous_faulty: false,
    };
    while !rig.daemon.driver.is_log_closed_and_synced() {
        assert!(
            rig.now.0 < 3600 * MICROS_PER_SECOND,
            "the session did not close within an hour"
        );
        let arrival_times = rig
            .to_board
            .in_flight_chunks
            .iter()
            .map(|&(time, _)| time)
            .collect_vec();
        rig.run_next_event();

        // Chunks leave the front of the pipe as they arrive, and each step adds at most one.
        let old_chunk_count = arrival_times
            .iter()
            .skip_while(|&&time| time <= rig.now)
            .count();
        for (_, chunk) in rig
            .to_board
            .in_flight_chunks
            .iter_mut()
            .skip(old_chunk_count)
        {
            *chunk = injector.rewrite_chunk(chunk);
        }
    }
    let (log, _) = rig.run_to_completion();
    assert_eq!(fixture.replay_log(&log).first_difference, None);
    String::from_utf8(log).unwrap()
}

/// Returns each input and decision row up to the `end` row, without its last column.
fn list_decision_rows(log: &str) -> Vec<&str> {
    let mut decisions = Vec::new();
    for row in log.lines() {
        let kind = row.split(',').nth(1).unwrap();
        if !DECISION_KINDS.contains(&kind) {
            continue;
        }
        let (decision, _) = row.rsplit_once(',').unwrap();
        decisions.push(decision);
        if row.contains(",end,") {
            break;
        }
    }
    decisions
}

/// Counts of the situations that a test has exercised, over all of its seeds.
#[derive(Debug, Default)]
struct Coverage {
    table_reaction_count: usize,
    pc_reaction_count: usize,
    /// The input edges 1 µs before, at, and 1 µs after the expiry of a timer.
    timer_race_counts: [usize; 3],
}

impl Coverage {
    fn add_timer_races(&mut self, log: &str, edges: &[InputEdge]) {
        for row in log.lines().filter(|row| row.contains(",timer,")) {
            let (time_text, _) = row.split_once(',').unwrap();
            let expiry = Micros::from_secs_f64(time_text.parse().unwrap());
            for (offset, count) in (0..).zip(&mut self.timer_race_counts) {
                *count += edges
                    .iter()
                    .filter(|edge| edge.at.0 + 1 == expiry.0 + offset)
                    .count();
            }
        }
    }

    fn add_reactions(&mut self, log: &str) {
        self.table_reaction_count += log.matches(",reaction,table,").count();
        self.pc_reaction_count += log.matches(",reaction,pc,").count();
    }
}

/// Asserts that the outputs in `actual` follow `expected` to within `actual.max_latency_us`.
fn assert_outputs_match(actual: &EdgeLog, expected: &EdgesByDevice, label: &str) {
    assert!(actual.outputs.keys().eq(expected.keys()), "{label}");
    for (device, expected_edges) in expected {
        let spans: Vec<_> = expected_edges
            .iter()
            .map(|&(time, _)| time)
            .tuples()
            .collect();
        actual.check_on_exactly_during(device, &spans).expect(label);

        // A level that starts and ends while an alarm is late is skipped. A pellet never is.
        let may_skip_edges = actual.max_allowed_latency_us > 0 && !device.contains("feeder");
        let edge_count = actual.outputs[device].len();
        let expected_count = expected_edges.len();
        assert!(
            edge_count == expected_count || (may_skip_edges && edge_count < expected_count),
            "{label}: {device} has {edge_count} edges, expected {expected_count}"
        );
    }
}

/// Asserts that each of [`LINK_CASES`] gives the same decisions and outputs as empty tables do.
fn assert_tables_preserve_behaviour(create_fixture: impl Fn(u64) -> SessionFixture) {
    let mut coverage = Coverage::default();
    for seed in get_seed_range(6) {
        let fixture = create_fixture(seed);
        let edges = generate_racing_edges(&fixture);
        let baseline_log = run_with_table_mode(&fixture, &edges, TableFaultMode::Empty, 0);
        assert!(!baseline_log.contains(",reaction,table,"));
        let expected_outputs = EdgeLog::parse(&baseline_log, 0).outputs;
        coverage.add_timer_races(&baseline_log, &edges);

        for case in LINK_CASES {
            let label = format!("seed {seed}, {case:?}");

            let log = run_with_table_mode(&fixture, &edges, case.table_mode, case.max_delay_us);

            assert!(
                !log.contains("unexpected"),
                "{label}: the log has an unexpected output"
            );
            assert_eq!(
                list_decision_rows(&log),
                list_decision_rows(&baseline_log),
                "{label}"
            );
            assert_outputs_match(
                &EdgeLog::parse(&log, case.max_allowed_latency_us),
                &expected_outputs,
                &label,
            );
            coverage.add_reactions(&log);
        }
    }
    assert!(
        coverage.table_reaction_count > 100 && coverage.pc_reaction_count > 100,
        "{coverage:?}"
    );
    assert!(
        coverage.timer_race_counts.iter().all(|&count| count > 10),
        "{coverage:?}"
    );
}

#[test]
fn tables_preserve_behaviour_in_concurrent_vi() {
    let settings = [
        "vi_a=1s",
        "vi_b=2s",
        "changeover_delay=200ms",
        "consumption=400ms",
        "session_length=40s",
    ];
    assert_tables_preserve_behaviour(|seed| SessionFixture::new("concurrent_vi", &settings, seed));
}

#[test]
fn tables_preserve_behaviour_in_risky_choice() {
    let settings = [
        "fixed_interval=600ms",
        "intertrial_interval=500ms",
        "free_trials=6",
        "ldw=true",
    ];
    assert_tables_preserve_behaviour(|seed| SessionFixture::new("risky_choice", &settings, seed));
}

#[test]
fn tables_preserve_behaviour_when_outputs_depend_on_elapsed_time() {
    assert_tables_preserve_behaviour(|seed| {
        let mut fixture = SessionFixture::new("concurrent_vi", &[], seed);
        fixture.program_source.protocol.text = ELAPSED_TIME_PROTOCOL.into();
        fixture
    });
}
