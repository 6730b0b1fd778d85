//! A virtual rat. It senses only the chamber's outputs, and knows nothing of the protocol.
//!
//! An extended lever, or else a lit key, is an *offer*. The animal answers each new offer with a
//! choice, goes on responding in bouts, and breaks off for the magazine when it hears a feeder.
//! A seed fixes its behaviour, so the order of its random draws must not change.

mod attention;
mod learning;
mod operanda;
mod parameters;

pub use parameters::AnimalParameters;

use crate::{InputEdge, InputSource};
use attention::Attention;
use learning::{Learning, sample_weighted_line};
use operanda::{Operanda, find_input_line};
use operant_board::{InputLine, InputSet, Micros, OutputSet};
use operant_protocol::{DeviceKind, Wiring};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// The probability that a bout goes on after each response.
const BOUT_CONTINUATION_PROBABILITY: f64 = 0.8;
/// The probability that a bout is spent on an input that is not on offer.
const EXPLORATION_PROBABILITY: f64 = 0.03;
/// The number of unreinforced responses beyond which rests lengthen, so that responding
/// extinguishes and progressive ratios reach a breakpoint.
const EXTINCTION_RESPONSE_COUNT: f64 = 50.0;
/// The time from a dispenser's pulse until its pellet breaks the delivery sensor's beam.
const PELLET_FALL_TIME: Micros = Micros::from_millis(120);
/// The time for which a falling pellet breaks that beam.
const PELLET_BEAM_TIME: Micros = Micros::from_millis(10);
/// The minimum time from the end of one response to the next action.
const REFRACTORY_TIME: Micros = Micros::from_millis(80);

/// A distribution of latencies: a minimum, plus a gamma variate of shape 2.
#[derive(Clone, Copy)]
struct LatencyDistribution {
    minimum_s: f64,
    /// The mean time beyond the minimum, for an animal whose vigour is 1.
    mean_excess_s: f64,
}

impl LatencyDistribution {
    const TO_NEW_OFFER: Self = Self::new(0.3, 0.9);
    const WITHIN_BOUT: Self = Self::new(0.25, 0.4);
    const TO_DISPENSER: Self = Self::new(0.3, 1.2);
    const TO_MAGAZINE_LIGHT: Self = Self::new(0.3, 1.5);
    const TO_LEVER_RETRACTION: Self = Self::new(0.5, 4.0);
    const REST_WITH_OFFER: Self = Self::new(0.5, 2.0);
    const REST_WITHOUT_OFFER: Self = Self::new(0.5, 20.0);

    const fn new(minimum_s: f64, mean_excess_s: f64) -> Self {
        Self {
            minimum_s,
            mean_excess_s,
        }
    }
}

/// What the animal does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Action {
    /// It begins a bout, on an input that it chooses then.
    StartBout,
    /// It responds again on this input.
    ContinueBout(InputLine),
    /// It visits this magazine.
    CollectFood(InputLine),
}

/// One virtual rat, which remembers from session to session.
#[derive(Clone, Debug)]
pub struct VirtualAnimal {
    parameters: AnimalParameters,
    /// The calendar day of its next session, from any origin. Each session adds one.
    next_session_day: i32,
    operanda: Operanda,
    rng: fastrand::Rng,
    learning: Learning,
    attention: Attention,
    active_outputs: OutputSet,
    current_offer: InputSet,
    /// A new offer that it has yet to answer. A brief light is remembered; a lever must be out.
    unanswered_offer: InputSet,
    /// Whether it has found that a response leaves the other options open, so that it chooses by
    /// matching and not by trials.
    is_free_operant: bool,
    last_response_line: Option<InputLine>,
    /// The number of responses since the last reinforcer, or since the session began.
    unreinforced_response_count: u32,
    next_action: Action,
    next_action_time: Micros,
    /// The earliest time of the next action, since it does one thing at a time.
    busy_until: Micros,
    /// The edges that its actions have caused and the board has yet to take, earliest first.
    pending_edges: BinaryHeap<Reverse<InputEdge>>,
}

impl VirtualAnimal {
    /// Returns an animal with no experience, in a chamber that has `wiring`.
    pub fn new(wiring: &Wiring, parameters: AnimalParameters, seed: u64) -> Self {
        Self {
            parameters,
            next_session_day: 0,
            operanda: Operanda::new(wiring),
            rng: fastrand::Rng::with_seed(seed),
            learning: Learning::default(),
            attention: Attention::new(seed),
            active_outputs: OutputSet::EMPTY,
            current_offer: InputSet::EMPTY,
            unanswered_offer: InputSet::EMPTY,
            is_free_operant: false,
            last_response_line: None,
            unreinforced_response_count: 0,
            next_action: Action::StartBout,
            next_action_time: Micros::NEVER,
            busy_until: Micros::ZERO,
            pending_edges: BinaryHeap::new(),
        }
    }

    /// Prepares the animal for a session of the protocol `task_name` on the calendar day `day`.
    ///
    /// A new task resets its Q-values, as the models do.
    pub(crate) fn prepare_session(
        &mut self,
        wiring: &Wiring,
        parameters: AnimalParameters,
        day: i32,
        task_name: &str,
    ) {
        self.learning.set_task(task_name, &self.parameters);
        self.parameters = parameters;
        self.next_session_day = day;
        self.operanda = Operanda::new(wiring);
    }

    fn sample_latency(&mut self, distribution: LatencyDistribution) -> Micros {
        // The mean of two exponential variates is skewed as real latencies are.
        let variate = -libm::log((1.0 - self.rng.f64()) * (1.0 - self.rng.f64())) / 2.0;
        let excess_s = distribution.mean_excess_s * variate / self.parameters.vigour;
        Micros::from_secs_f64(distribution.minimum_s + excess_s)
    }

    fn schedule_action(&mut self, time: Micros, action: Action) {
        self.next_action_time = time.max(self.busy_until);
        self.next_action = action;
    }

    fn is_collecting(&self) -> bool {
        matches!(self.next_action, Action::CollectFood(_))
    }

    /// Schedules a visit to `magazine` after a `latency`, unless a visit is due sooner.
    fn schedule_collection(
        &mut self,
        magazine: InputLine,
        now: Micros,
        latency: LatencyDistribution,
    ) {
        let time = now + self.sample_latency(latency);
        if !self.is_collecting() || self.next_action_time > time {
            self.schedule_action(time, Action::CollectFood(magazine));
        }
    }

    /// Schedules the next bout, after a rest that begins at `start`.
    fn schedule_rest(&mut self, start: Micros) {
        let mut distribution = LatencyDistribution::REST_WITHOUT_OFFER;
        if !(self.current_offer | self.unanswered_offer).is_empty() {
            let extinction =
                f64::from(self.unreinforced_response_count) / EXTINCTION_RESPONSE_COUNT;
            distribution = LatencyDistribution::REST_WITH_OFFER;
            distribution.mean_excess_s *= extinction.max(1.0).powi(2);
        }
        let rest = self.sample_latency(distribution);
        self.schedule_action(start + rest, Action::StartBout);
    }

    /// Queues the two edges that make `line` active from `start` for `duration`.
    fn queue_pulse(&mut self, line: InputLine, start: Micros, duration: Micros) {
        for (at, is_active) in [(start, true), (start + duration, false)] {
            let edge = InputEdge {
                at,
                line,
                is_active,
            };
            self.pending_edges.push(Reverse(edge));
        }
    }

    fn queue_response(&mut self, line: InputLine, start: Micros, duration: Micros) {
        self.queue_pulse(line, start, duration);
        self.busy_until = start + duration + REFRACTORY_TIME;
    }

    /// Performs the action that is due, and schedules the next.
    fn perform_scheduled_action(&mut self) {
        let now = self.next_action_time;
        if let Action::CollectFood(magazine) = self.next_action {
            let eating_time = Micros::from_secs_f64(0.4 + self.rng.f64());
            self.queue_response(magazine, now, eating_time);
            self.schedule_rest(now + eating_time);
            return;
        }

        let reachable = self.current_offer | self.operanda.get_fixed_inputs();
        let answerable = self.unanswered_offer & reachable;
        let choice = if answerable.is_empty() {
            self.choose_bout_line()
        } else {
            self.answer_offer(answerable)
        };
        let Some(line) = choice else {
            self.schedule_rest(now);
            return;
        };

        let duration = Micros::from_secs_f64(0.06 + 0.15 * self.rng.f64());
        self.queue_response(line, now, duration);
        self.last_response_line = Some(line);
        self.unreinforced_response_count += 1;
        if (self.current_offer | answerable).contains(line) {
            self.learning.last_response_time = now;
        }
        if self.current_offer.contains(line) && self.rng.f64() < BOUT_CONTINUATION_PROBABILITY {
            let gap = self.sample_latency(LatencyDistribution::WITHIN_BOUT);
            self.schedule_action(now + gap, Action::ContinueBout(line));
        } else {
            self.schedule_rest(now);
        }
    }

    /// Chooses among the inputs of a new `offer`. Returns `None` if the animal has missed it.
    fn answer_offer(&mut self, offer: InputSet) -> Option<InputLine> {
        self.unanswered_offer = InputSet::EMPTY;
        let parameters = &self.parameters;
        let holes = self.operanda.get_holes();
        let perceived = self.attention.perceive_offer(offer, holes, parameters);
        if perceived.is_empty() {
            return None;
        }
        let learning = &mut self.learning;
        if self.is_free_operant {
            Some(learning.choose_by_matching(perceived, parameters, &mut self.rng))
        } else {
            Some(learning.choose_by_q_values(perceived, parameters, &mut self.rng))
        }
    }

    /// Chooses the input of a response that answers no new offer. Returns `None` if there is none.
    fn choose_bout_line(&mut self) -> Option<InputLine> {
        let offer = self.current_offer;
        if let Action::ContinueBout(line) = self.next_action
            && offer.contains(line)
        {
            self.is_free_operant = offer.iter().count() > 1;
            return Some(line);
        }
        let fixed_inputs = self.operanda.get_fixed_inputs();
        let rng = &mut self.rng;
        if !offer.is_empty() && (fixed_inputs.is_empty() || rng.f64() > EXPLORATION_PROBABILITY) {
            let learning = &self.learning;
            return Some(learning.choose_by_matching(offer, &self.parameters, rng));
        }
        if fixed_inputs.is_empty() {
            return None;
        }
        Some(sample_weighted_line(fixed_inputs, |_| 1.0, rng))
    }

    /// Updates the offer after a change of the outputs, and schedules the reaction to it.
    fn update_offer(&mut self, previous_outputs: OutputSet, now: Micros) {
        let previous_offer = self.current_offer;
        let retractable = self.operanda.retractable;
        let is_collecting = self.is_collecting();
        let mut offer = self.operanda.compute_offer(self.active_outputs);

        // A key that is lit as food is given is a signal, not an offer.
        let recent_outputs = self.active_outputs | previous_outputs;
        let is_feeding = self.operanda.is_dispenser_on(recent_outputs);
        if is_feeding {
            // The key may have lit an instant before the feeder ran.
            self.unanswered_offer = self.unanswered_offer & retractable;
        }
        if is_feeding || (is_collecting && previous_offer.is_empty()) {
            offer = offer & (retractable | previous_offer);
        }
        self.current_offer = offer;

        if !(offer - previous_offer).is_empty() {
            self.attention.handle_light_onset(now);
            if previous_offer.is_empty() || !self.unanswered_offer.is_empty() {
                self.unanswered_offer = offer;
                if !is_collecting {
                    let latency = self.sample_latency(LatencyDistribution::TO_NEW_OFFER);
                    self.schedule_action(now + latency, Action::StartBout);
                }
            }
        } else if offer.is_empty() && !previous_offer.is_empty() {
            self.attention.handle_light_offset(now);
        }

        // When the levers retract the animal looks for food, though slowly if it hears none.
        let had_levers = !(previous_offer & retractable).is_empty();
        if had_levers
            && (offer & retractable).is_empty()
            && let Some(magazine) = self.operanda.magazines.iter().next()
        {
            self.schedule_collection(magazine, now, LatencyDistribution::TO_LEVER_RETRACTION);
        }
    }

    /// Reacts to each reinforcer, dispenser and magazine light whose line is among `onsets`.
    fn handle_onsets(&mut self, onsets: OutputSet, now: Micros) {
        for device_index in 0..self.operanda.wiring.devices.len() {
            let device = &self.operanda.wiring.devices[device_index];
            if !device.is_output_on(onsets) {
                continue;
            }
            if device.is_kind_and(DeviceKind::has_pulse_queue)
                || device.is_kind_and(DeviceKind::is_reinforcer)
            {
                self.handle_delivery(device_index, now);
            } else if let Some(line) = device.input
                && self.operanda.magazines.contains(line)
            {
                self.schedule_collection(line, now, LatencyDistribution::TO_MAGAZINE_LIGHT);
            }
        }
    }

    /// Reacts to a pulse of the dispenser or reinforcing device at `device_index`.
    fn handle_delivery(&mut self, device_index: usize, now: Micros) {
        let wiring = &self.operanda.wiring;
        let device = &wiring.devices[device_index];
        let sensor = find_input_line(wiring, device.delivery_sensor);
        let magazine = self.operanda.find_magazine(device);
        if device.is_kind_and(DeviceKind::is_reinforcer) {
            self.learning
                .record_reinforcer(self.last_response_line, now, &self.parameters);
            self.unreinforced_response_count = 0;
        }
        if let Some(sensor) = sensor {
            self.queue_pulse(sensor, now + PELLET_FALL_TIME, PELLET_BEAM_TIME);
        }
        if let Some(magazine) = magazine {
            self.schedule_collection(magazine, now, LatencyDistribution::TO_DISPENSER);
        }
    }
}

impl InputSource for VirtualAnimal {
    fn start_stream(&mut self, now: Micros) -> InputSet {
        if now == Micros::ZERO {
            self.learning
                .begin_session(self.next_session_day, &self.parameters);
            self.next_session_day += 1;
            self.last_response_line = None;
            self.is_free_operant = false;
            self.unreinforced_response_count = 0;
        }
        self.pending_edges.clear();
        self.active_outputs = OutputSet::EMPTY;
        self.unanswered_offer = InputSet::EMPTY;
        self.busy_until = now;
        self.current_offer = self.operanda.compute_offer(self.active_outputs);
        self.schedule_rest(now);
        InputSet::EMPTY
    }

    fn handle_outputs(&mut self, levels: OutputSet, now: Micros) {
        let previous_outputs = self.active_outputs;
        self.active_outputs = levels;
        self.update_offer(previous_outputs, now);
        self.handle_onsets(levels - previous_outputs, now);
    }

    fn next_action_time(&self) -> Micros {
        match self.pending_edges.peek() {
            Some(Reverse(edge)) => edge.at.min(self.next_action_time),
            None => self.next_action_time,
        }
    }

    fn perform_next_action(&mut self) -> Option<InputEdge> {
        if let Some(&Reverse(edge)) = self.pending_edges.peek()
            && edge.at <= self.next_action_time
        {
            self.pending_edges.pop();
            return Some(edge);
        }
        self.perform_scheduled_action();
        None
    }
}
