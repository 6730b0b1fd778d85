//! An input source that presses levers as a policy directs, with random magazine entries near them.

use super::edges::{EdgeLog, push_edge};
use super::{LEVERS, MICROS_PER_MS};
use operant_board::{InputSet, Micros, OutputSet};
use operant_protocol::{Wiring, library};
use operant_random::SeededRng;
use operant_sim::{InputEdge, InputSource};
use std::collections::VecDeque;
use std::ops::Range;

/// The time from a press to the next call of the policy. It exceeds the latency of every execution
/// mode, so that each output can be attributed to one press.
const PRESS_TO_POLICY_CALL_US: u64 = 60 * MICROS_PER_MS;
/// The time until the next call of a policy that returned `None`.
const IDLE_POLICY_RETRY_US: u64 = 500 * MICROS_PER_MS;
/// A magazine entry may precede a press by this long, which makes the board's next-step table stale.
const MAX_MAGAZINE_ENTRY_LEAD_US: u64 = 2 * MICROS_PER_MS;
const MAX_MAGAZINE_ENTRY_LAG_US: u64 = 30 * MICROS_PER_MS;
const MAGAZINE_ENTRY_DURATION_US: u64 = 10 * MICROS_PER_MS;
const MIN_PRESS_DURATION: u64 = 6 * MICROS_PER_MS;
const PRESS_DURATION_SPREAD: u64 = 30 * MICROS_PER_MS;

/// The observations and the random number generator that a [`ResponsePolicy`] may use.
pub struct PolicyContext<'a> {
    /// The earliest time that the policy may return.
    pub earliest_press_us: u64,
    pub observed_edges: &'a EdgeLog,
    rng: &'a mut SeededRng,
}

impl PolicyContext<'_> {
    /// Draws uniformly from `0..bound`.
    pub fn draw_below(&mut self, bound: u64) -> u64 {
        self.rng.sample_index(bound as usize) as u64
    }

    /// Returns `true` with probability `1 / denominator`.
    pub fn draw_one_in(&mut self, denominator: u64) -> bool {
        self.draw_below(denominator) == 0
    }

    /// Draws a time within 1 µs of `deadline`, or returns `earliest_press_us` if that is later.
    pub fn draw_time_near(&mut self, deadline: u64) -> u64 {
        let time = (deadline + self.draw_below(3)).saturating_sub(1);
        time.max(self.earliest_press_us)
    }
}

/// Returns the time and side of the next press, or `None` to be called again after a pause.
pub trait ResponsePolicy: FnMut(&mut PolicyContext) -> Option<(u64, usize)> + Send {}
impl<F: FnMut(&mut PolicyContext) -> Option<(u64, usize)> + Send> ResponsePolicy for F {}

/// An input edge that has yet to occur. The derived order is chronological.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct PendingEdge {
    time: u64,
    device: &'static str,
    is_active: bool,
}

/// A simulated subject on the default wiring, driven by a [`ResponsePolicy`].
pub struct Responder {
    /// The input edges that this responder produced, and the output edges that it received.
    pub observed_edges: EdgeLog,
    policy: Box<dyn ResponsePolicy>,
    rng: SeededRng,
    wiring: Wiring,
    output_bits: u32,
    pending_edges: VecDeque<PendingEdge>,
    next_policy_time: u64,
}

impl Responder {
    pub fn new(seed: u64, policy: impl ResponsePolicy + 'static) -> Self {
        let wiring_source = library::resolve_wiring(library::DEFAULT_WIRING, None).unwrap();
        Self {
            observed_edges: EdgeLog::default(),
            policy: Box::new(policy),
            rng: SeededRng::new(seed, "test", "responder"),
            wiring: Wiring::parse(&wiring_source).unwrap(),
            output_bits: 0,
            pending_edges: VecDeque::new(),
            next_policy_time: 0,
        }
    }

    /// Creates a responder that ignores outputs, draws each pause from `pause_range`, and changes
    /// lever before one press in eight.
    pub fn with_random_presses(seed: u64, pause_range: Range<u64>) -> Self {
        let mut side = seed as usize % 2;
        Self::new(seed, move |context: &mut PolicyContext| {
            if context.draw_one_in(8) {
                side = 1 - side;
            }
            let pause = pause_range.start + context.draw_below(pause_range.end - pause_range.start);
            Some((context.earliest_press_us + pause, side))
        })
    }

    /// Creates a responder that makes exactly `presses`, each a time and a side.
    pub fn from_presses(presses: &[(u64, usize)]) -> Self {
        let mut remaining = VecDeque::from(presses.to_vec());
        Self::new(0, move |_: &mut PolicyContext| remaining.pop_front())
    }

    /// Calls the policy and queues its press. Half of the presses also get a magazine entry.
    fn schedule_next_press(&mut self) {
        let mut context = PolicyContext {
            earliest_press_us: self.next_policy_time + MAX_MAGAZINE_ENTRY_LEAD_US,
            observed_edges: &self.observed_edges,
            rng: &mut self.rng,
        };
        let Some((press_time, side)) = (self.policy)(&mut context) else {
            self.next_policy_time += IDLE_POLICY_RETRY_US;
            return;
        };
        assert!(
            press_time >= context.earliest_press_us,
            "the press at {press_time} precedes earliest_press_us, {}",
            context.earliest_press_us
        );

        let press_duration = MIN_PRESS_DURATION + context.draw_below(PRESS_DURATION_SPREAD);
        let entry_time = match context.draw_below(4) {
            0 => Some(press_time - 1 - context.draw_below(MAX_MAGAZINE_ENTRY_LEAD_US)),
            1 => Some(press_time + 1 + context.draw_below(MAX_MAGAZINE_ENTRY_LAG_US)),
            _ => None,
        };
        self.queue_response(LEVERS[side], press_time, press_duration);
        if let Some(entry_time) = entry_time {
            self.queue_response("magazine", entry_time, MAGAZINE_ENTRY_DURATION_US);
        }
        self.pending_edges.make_contiguous().sort();
        self.next_policy_time = press_time + PRESS_TO_POLICY_CALL_US;
    }

    fn queue_response(&mut self, device: &'static str, onset: u64, duration: u64) {
        for (time, is_active) in [(onset, true), (onset + duration, false)] {
            self.pending_edges.push_back(PendingEdge {
                time,
                device,
                is_active,
            });
        }
    }
}

impl InputSource for Responder {
    fn start_stream(&mut self, _: Micros) -> InputSet {
        InputSet::default()
    }

    fn handle_outputs(&mut self, levels: OutputSet, time: Micros) {
        let changed_lines = OutputSet::from(self.output_bits ^ levels.bits());
        self.output_bits = levels.bits();
        for line in changed_lines.iter() {
            let Some(id) = self
                .wiring
                .find_device(|device| device.output == Some(line))
            else {
                continue;
            };
            let name = &self.wiring.devices[id].name;
            let is_on = self.output_bits & (1 << line.index()) != 0;
            push_edge(&mut self.observed_edges.outputs, name, time.0, is_on);
        }
    }

    fn next_action_time(&self) -> Micros {
        match self.pending_edges.front() {
            Some(edge) => Micros(edge.time),
            None => Micros(self.next_policy_time),
        }
    }

    fn perform_next_action(&mut self) -> Option<InputEdge> {
        let Some(edge) = self.pending_edges.pop_front() else {
            self.schedule_next_press();
            return None;
        };
        push_edge(
            &mut self.observed_edges.inputs,
            edge.device,
            edge.time,
            edge.is_active,
        );
        let id = self.wiring.find_device_by_name(edge.device)?;
        Some(InputEdge {
            at: Micros(edge.time),
            line: self.wiring.devices[id].input?,
            is_active: edge.is_active,
        })
    }
}
