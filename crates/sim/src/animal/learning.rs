//! What a virtual animal remembers about each input, and how it chooses between them.
//!
//! In discrete trials it chooses by Q-learning with a softmax rule. In free-operant responding it
//! matches its bouts to recent reinforcers.

use super::AnimalParameters;
use operant_board::{InputLine, InputSet, MAX_INPUTS, Micros};

/// The number of today's reinforcers that all earlier days together count for.
const PRIOR_REINFORCER_COUNT: f64 = 12.0;
/// The factor by which each reinforcer reduces the weight of those before it.
const RECENCY_DECAY: f64 = 0.98;
/// The weight that is added to every input, so that one that has never paid is still sampled.
const EXPLORATION_WEIGHT: f64 = 0.4;
/// The shortest delay that is discounted.
const MIN_DISCOUNTED_DELAY: Micros = Micros::from_secs(1);

type ValueByInput = [f64; MAX_INPUTS];

/// A trial whose outcome has not yet updated the Q-values.
#[derive(Clone, Debug)]
struct OpenTrial {
    choice: InputLine,
    /// The discounted value of the trial's reinforcers so far.
    reward: f64,
}

/// The number of reinforcers that followed each input in one session.
#[derive(Clone, Debug)]
struct SessionMemory {
    day: i32,
    reinforcer_counts: ValueByInput,
}

/// An animal's memory of its choices and reinforcers.
#[derive(Clone, Debug, Default)]
pub(super) struct Learning {
    task_name: String,
    q_values: ValueByInput,
    open_trial: Option<OpenTrial>,
    /// The time of the last response to an offer, from which a reinforcer's delay is counted.
    pub last_response_time: Micros,
    /// The delay of the first reinforcer since the last choice.
    reinforcer_delay: Option<Micros>,
    sessions: Vec<SessionMemory>,
    /// The reinforcers that followed each input, weighted by recency.
    recent_reinforcers: ValueByInput,
}

impl Learning {
    /// Begins a session on the calendar day `day`.
    ///
    /// Past days are weighted by the inverse square of their age, so old habits recover with time.
    pub(super) fn begin_session(&mut self, day: i32, parameters: &AnimalParameters) {
        self.close_trial(parameters);
        let mut weighted_counts = ValueByInput::default();
        for session in &self.sessions {
            let weight = f64::from((day - session.day).max(0) + 1).powi(-2);
            for (sum, count) in weighted_counts.iter_mut().zip(session.reinforcer_counts) {
                *sum += weight * count;
            }
        }
        let total = weighted_counts.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        self.recent_reinforcers =
            weighted_counts.map(|count| PRIOR_REINFORCER_COUNT * count / total);
        self.sessions.push(SessionMemory {
            day,
            reinforcer_counts: ValueByInput::default(),
        });
    }

    /// Closes any open trial, and resets the Q-values unless `task_name` is the current task.
    pub(super) fn set_task(&mut self, task_name: &str, parameters: &AnimalParameters) {
        self.close_trial(parameters);
        if self.task_name != task_name {
            self.task_name = task_name.into();
            self.q_values = ValueByInput::default();
        }
    }

    /// Credits a reinforcer to the open trial, and to the input of the last response.
    pub(super) fn record_reinforcer(
        &mut self,
        last_response_line: Option<InputLine>,
        now: Micros,
        parameters: &AnimalParameters,
    ) {
        let delay = *self
            .reinforcer_delay
            .get_or_insert(now - self.last_response_time);
        if let Some(trial) = &mut self.open_trial {
            trial.reward += if delay < MIN_DISCOUNTED_DELAY {
                1.0
            } else {
                1.0 / (1.0 + parameters.discount_rate * delay.as_secs_f64())
            };
        }
        if let Some(line) = last_response_line
            && let Some(session) = self.sessions.last_mut()
        {
            for weight in &mut self.recent_reinforcers {
                *weight *= RECENCY_DECAY;
            }
            self.recent_reinforcers[line.index()] += 1.0;
            session.reinforcer_counts[line.index()] += 1.0;
        }
    }

    /// Moves the Q-value of the open trial's choice toward its reward, and returns that choice.
    fn close_trial(&mut self, parameters: &AnimalParameters) -> Option<InputLine> {
        let trial = self.open_trial.take()?;
        let learning_rate = parameters.alpha[parameters.get_option_index(trial.choice)];
        let q_value = &mut self.q_values[trial.choice.index()];
        *q_value += learning_rate * (trial.reward - *q_value);
        Some(trial.choice)
    }

    /// Chooses the first response to a new `offer` by the softmax rule, and opens a trial.
    pub(super) fn choose_by_q_values(
        &mut self,
        offer: InputSet,
        parameters: &AnimalParameters,
        rng: &mut fastrand::Rng,
    ) -> InputLine {
        let previous_choice = self.close_trial(parameters);
        let mut logits = ValueByInput::default();
        let mut max_logit = f64::NEG_INFINITY;
        for line in offer.iter() {
            let mut logit = parameters.beta * self.q_values[line.index()];
            if previous_choice == Some(line) {
                logit += parameters.gamma[parameters.get_option_index(line)];
            }
            logit += parameters.get_bias(line);
            logits[line.index()] = logit;
            max_logit = max_logit.max(logit);
        }
        let choice = sample_weighted_line(
            offer,
            |line| libm::exp(logits[line.index()] - max_logit),
            rng,
        );
        self.open_trial = Some(OpenTrial {
            choice,
            reward: 0.0,
        });
        self.reinforcer_delay = None;
        choice
    }

    /// Chooses the input of the next bout, in proportion to its recent reinforcers.
    pub(super) fn choose_by_matching(
        &self,
        offer: InputSet,
        parameters: &AnimalParameters,
        rng: &mut fastrand::Rng,
    ) -> InputLine {
        sample_weighted_line(
            offer,
            |line| {
                let weight = self.recent_reinforcers[line.index()] + EXPLORATION_WEIGHT;
                weight * libm::exp(parameters.get_bias(line))
            },
            rng,
        )
    }
}

/// Draws one of `lines`, with a probability in proportion to its weight.
pub(super) fn sample_weighted_line(
    lines: InputSet,
    get_weight: impl Fn(InputLine) -> f64,
    rng: &mut fastrand::Rng,
) -> InputLine {
    let total_weight: f64 = lines.iter().map(&get_weight).sum();
    let mut remaining_weight = rng.f64() * total_weight;
    for line in lines.iter() {
        remaining_weight -= get_weight(line);
        if remaining_weight <= 0.0 {
            return line;
        }
    }
    // Rounding can leave a remainder after the last line.
    lines.iter().next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_delayed_reinforcer_updates_the_q_value_by_its_discounted_worth() {
        let parameters = AnimalParameters {
            alpha: [0.5; 2],
            discount_rate: 0.25,
            ..AnimalParameters::default()
        };
        let mut rng = fastrand::Rng::with_seed(1);
        let mut learning = Learning::default();
        let line = learning.choose_by_q_values(0b100_u32.into(), &parameters, &mut rng);
        learning.record_reinforcer(Some(line), Micros::from_secs(4), &parameters);

        assert_eq!(learning.close_trial(&parameters), Some(line));
        assert_eq!(learning.q_values[2], 0.25);
        learning.set_task("another task", &parameters);
        assert_eq!(learning.q_values[2], 0.0);
    }
}
