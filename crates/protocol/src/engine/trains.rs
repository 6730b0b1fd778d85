//! Starts and cancels pulse trains, and decides whether a new one queues, restarts or is dropped.
//!
//! Every time here is a reading of the running time.

use super::EngineEvent;
use super::state::{DeliverySource, TrainState};
use super::step::{SessionHalt, StepResult, StimulusStep};
use crate::{Delivery, Device, DeviceId, Expr, OverlapPolicy, Value};
use operant_board::{Micros, OutputLine, PulseTrain};

/// What becomes of a requested train, given the previous train on its output.
enum Admission {
    Accepted {
        begins_at: Micros,
        /// The minimum time from the start of its last pulse to the start of another train.
        gap: Micros,
        replaces_current: bool,
    },
    Dropped {
        /// The time at which the output would accept it.
        ready_at: Micros,
    },
}

impl StimulusStep<'_> {
    /// Requests the train that `delivery` describes. Fails if the device cannot give it.
    pub(super) fn run_delivery(&mut self, delivery: &Delivery) -> StepResult {
        let device_id = self.evaluate_device(&delivery.device)?;
        let pulse_count = self.evaluate_as(&delivery.pulse_count, Value::to_count)?;
        let pulse_width = self.evaluate_optional_duration(delivery.pulse_width.as_ref())?;
        let period = self.evaluate_optional_duration(delivery.period.as_ref())?;
        let train = self.config.program.wiring.devices[device_id]
            .build_train(pulse_count, pulse_width, period)
            .map_err(|error| SessionHalt::from_fault(error.to_string()))?;
        let ends_at = self.request_train(
            device_id,
            train,
            delivery.overlap_policy,
            DeliverySource::Protocol,
        );
        let machine = self.current_machine_mut();
        machine.delivery_ends_at = machine.delivery_ends_at.max(ends_at);
        machine.pulsed_outputs.set(train.line, true);
        Ok(())
    }

    fn evaluate_optional_duration(&mut self, expr: Option<&Expr>) -> StepResult<Option<Micros>> {
        match expr {
            Some(expr) => Ok(Some(self.evaluate_as(expr, Value::to_duration)?)),
            None => Ok(None),
        }
    }

    /// Requests one pulse for the operator. It counts toward the limits, but not as the protocol's.
    pub(super) fn deliver_manual_pulse(&mut self, device_id: DeviceId) {
        let device = &self.config.program.wiring.devices[device_id];
        // An infusion is as long as the protocol's shortest, so that it also follows the weight.
        let pulse_width = if device.output_config.is_time_critical {
            self.find_shortest_pulse_width(device_id)
        } else {
            None
        };
        if let Ok(train) = device.build_train(1, pulse_width, None) {
            self.request_train(
                device_id,
                train,
                Some(OverlapPolicy::Drop),
                DeliverySource::Operator,
            );
        }
    }

    /// Returns the shortest pulse of any of the protocol's deliveries on `device_id`.
    fn find_shortest_pulse_width(&self, device_id: DeviceId) -> Option<Micros> {
        let program = &self.config.program;
        program
            .iter_device_deliveries(device_id)
            .filter_map(|delivery| match &delivery.pulse_width {
                Some(expr) => self.evaluate_unmetered(expr).value.to_duration().ok(),
                None => program.wiring.devices[device_id].default_pulse_width,
            })
            .min()
    }

    /// Starts, queues or drops `train`, within the pellet limit.
    ///
    /// Returns the time at which a rule that waits for the delivery may fire.
    fn request_train(
        &mut self,
        device_id: DeviceId,
        mut train: PulseTrain,
        overlap_policy: Option<OverlapPolicy>,
        source: DeliverySource,
    ) -> Micros {
        let wiring = &self.config.program.wiring;
        let device = &wiring.devices[device_id];
        if device.counts_pulses_as_pellets {
            let limit = self.config.limits.max_pellets;
            let pellets = &mut self.state.pellets;
            if pellets.remaining_count(limit) == 0 && !wiring.semantics.predates_device_kinds() {
                return pellets.dispensing_ends_at;
            }
            train.pulse_count = pellets.add_pellets_up_to_limit(train.pulse_count, source, limit);
        }
        if train.pulse_count == 0 {
            return Micros::ZERO;
        }

        let pulse_count = train.pulse_count;
        let is_manual = source == DeliverySource::Operator;
        match self.decide_admission(device, &train, overlap_policy) {
            Admission::Dropped { ready_at } => {
                self.emit_event(EngineEvent::DeliveryDropped {
                    device: device_id,
                    pulse_count,
                    is_manual,
                });
                ready_at
            }
            Admission::Accepted {
                begins_at,
                gap,
                replaces_current,
            } => {
                train.replaces_current = replaces_current;
                self.emit_event(EngineEvent::DeliveryRequested {
                    device: device_id,
                    pulse_count,
                    is_manual,
                });
                self.start_train(device, train, begins_at, gap, source)
            }
        }
    }

    fn decide_admission(
        &self,
        device: &Device,
        train: &PulseTrain,
        overlap_policy: Option<OverlapPolicy>,
    ) -> Admission {
        let now = self.state.clocks.running_time;
        let previous = self.state.outputs.train_state(train.line);
        let Some(policy) = device.resolve_overlap_policy(overlap_policy) else {
            // A device without an overlap policy queues its trains.
            return Admission::Accepted {
                begins_at: now.max(previous.available_at),
                gap: train.period_us.into(),
                replaces_current: train.replaces_current,
            };
        };
        let replaces_current = now < previous.ends_at && policy == OverlapPolicy::Restart;
        let ready_at = if replaces_current {
            previous.replaceable_at
        } else {
            previous.available_at
        };
        if now < ready_at {
            return Admission::Dropped { ready_at };
        }
        Admission::Accepted {
            begins_at: now,
            gap: device.min_time_between_trains.max(train.width_us.into()),
            replaces_current,
        }
    }

    /// Sends an accepted `train` to the board, and returns the time at which it ends.
    fn start_train(
        &mut self,
        device: &Device,
        train: PulseTrain,
        begins_at: Micros,
        gap: Micros,
        source: DeliverySource,
    ) -> Micros {
        let last_pulse_at =
            begins_at + Micros(u64::from(train.pulse_count - 1) * u64::from(train.period_us));
        let ends_at = last_pulse_at + train.width_us.into();
        let outputs = &mut self.state.outputs;
        let mut total_pulse_count = outputs.train_state(train.line).session_protocol_pulse_count;
        if source == DeliverySource::Protocol {
            total_pulse_count = total_pulse_count.saturating_add(train.pulse_count.into());
        }
        *outputs.train_state_mut(train.line) = TrainState {
            train,
            begins_at,
            ends_at,
            replaceable_at: begins_at + device.min_time_between_trains,
            available_at: last_pulse_at + gap,
            session_protocol_pulse_count: total_pulse_count,
        };
        outputs
            .pulsed_time_critical_outputs
            .set(train.line, device.output_config.is_time_critical);
        if device.counts_pulses_as_pellets {
            let pellets = &mut self.state.pellets;
            pellets.dispensing_ends_at = pellets.dispensing_ends_at.max(ends_at);
        }
        if train.replaces_current {
            self.shorten_delivery_waits(train.line);
        }
        self.effects.trains.push(train);
        ends_at
    }

    /// Cancels the train on `device_id`, if the device has an output.
    pub(super) fn cancel_train(&mut self, device_id: DeviceId) {
        let device = &self.config.program.wiring.devices[device_id];
        let Some(line) = device.output else { return };
        let state = self.state.outputs.train_state_mut(line);
        // The latest pulse began no later than the present, so this gap is sufficient.
        let gap = if device.output_config.is_time_critical {
            device.min_time_between_trains
        } else {
            state.train.period_us.into()
        };
        // The gap runs from this moment, so the step cannot be computed in advance.
        self.depends_on_time |= gap > Micros::ZERO;
        state.truncate_train(self.state.clocks.running_time, gap);
        self.effects.trains.push(PulseTrain::cancel(line));
        self.shorten_delivery_waits(line);
    }

    /// Stops the state machines from waiting for pulses on `line` that will not be given.
    fn shorten_delivery_waits(&mut self, line: OutputLine) {
        let outputs = &self.state.outputs;
        for machine in &mut self.state.machines {
            if !machine.pulsed_outputs.contains(line) {
                continue;
            }
            let mut latest_end = Micros::ZERO;
            for pulsed_line in machine.pulsed_outputs.iter() {
                latest_end = latest_end.max(outputs.train_state(pulsed_line).ends_at);
            }
            machine.delivery_ends_at = machine.delivery_ends_at.min(latest_end);
        }
    }

    /// Ends the time-critical trains, because the board drops its trains on entering the safe state.
    pub(super) fn truncate_time_critical_trains(&mut self) {
        let now = self.state.clocks.running_time;
        for device in &self.config.program.wiring.devices {
            if device.output_config.is_time_critical
                && let Some(line) = device.output
            {
                self.state
                    .outputs
                    .train_state_mut(line)
                    .truncate_train(now, device.min_time_between_trains);
            }
        }
    }
}
