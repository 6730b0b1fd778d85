//! Describes a session's devices and columns, so that its rows can be read without its protocol.
//!
//! The layout is stored with the session, so summaries and reports work under any later engine, and
//! on sessions imported from elsewhere.

use indexmap::IndexMap;
use operant_board::Micros;
use operant_protocol::catalog::{DataRequirements, find_model_by_session_fit_name};
use operant_protocol::{
    DeviceId, DeviceKind, DoseCalibration, Program, TrialColumn, VEHICLE_PARAM, Wiring,
};
use serde::{Deserialize, Serialize};

/// The devices, columns and options that a session's rows name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SessionLayout {
    /// The devices, in the wiring's order.
    pub devices: Vec<DeviceDescriptor>,
    /// The columns of the trial table.
    #[serde(rename = "columns")]
    pub trial_columns: IndexMap<String, TrialColumnKind>,
    /// The two options, if the protocol is a choice between two.
    pub choice: Option<ChoiceLayout>,
    /// The animal's weight that day, for doses by weight.
    #[serde(default)]
    pub weight_g: Option<f64>,
    /// The models to fit at the close.
    #[serde(default)]
    #[serde(rename = "fit")]
    pub models_at_close: Vec<String>,
}

/// The properties of one device that are needed to interpret its log rows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DeviceDescriptor {
    /// The device's name, as in the log's `name` column.
    pub name: String,
    /// Whether the animal responds on the device's input.
    #[serde(rename = "response")]
    pub is_response_input: bool,
    /// Whether the device has a default pulse width, and so is only ever pulsed.
    #[serde(rename = "dispenser")]
    pub is_dispenser: bool,
    /// Whether each pulse counts as one pellet.
    #[serde(rename = "food")]
    pub is_food: bool,
    /// The name of the input at which the animal collects this device's deliveries, if any.
    pub collected_at: Option<String>,
    /// The name of the input that confirms each delivery, if any.
    pub sensor: Option<String>,
    /// The device's kind; `None` if it has none, as in sessions from before devices had kinds.
    pub kind: Option<DeviceKind>,
    /// The volume and drug concentration delivered; the concentration is zero in a vehicle session.
    #[serde(flatten)]
    pub amounts: DoseCalibration,
}

impl DeviceDescriptor {
    fn from_wiring(wiring: &Wiring, device_id: DeviceId) -> Self {
        let device = &wiring.devices[device_id];
        Self {
            name: device.name.clone(),
            is_response_input: wiring.is_response_input(device_id),
            is_dispenser: device.default_pulse_width.is_some(),
            is_food: device.counts_pulses_as_pellets,
            collected_at: device
                .collection_input
                .map(|id| wiring.devices[id].name.clone()),
            sensor: device
                .delivery_sensor
                .map(|id| wiring.devices[id].name.clone()),
            kind: device.kind,
            amounts: device.dose_calibration,
        }
    }

    /// Returns the device's kind, if it reinforces or punishes.
    ///
    /// In a session whose devices have no kinds, only food reinforces.
    pub fn reinforcer_kind(&self) -> Option<DeviceKind> {
        match self.kind {
            Some(kind) if kind.delivery_noun().is_some() => Some(kind),
            None if self.is_food => Some(DeviceKind::Feeder),
            _ => None,
        }
    }

    /// Returns the noun for one pulse of the device, if it reinforces or punishes.
    pub fn reinforcer_noun(&self) -> Option<&'static str> {
        self.reinforcer_kind()?.delivery_noun()
    }

    /// Returns whether the summary counts the device's pulses.
    pub fn has_counted_pulses(&self) -> bool {
        self.is_dispenser || self.reinforcer_kind().is_some()
    }
}

/// The source of a trial column's values.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TrialColumnKind {
    /// A value that is logged in a `column` row.
    Value,
    /// The number of pulses that the named device actually gave in the trial.
    Pulses(String),
    /// The time in seconds from the recording of the trial to the named device's next response.
    Latency(String),
}

/// The two devices that the animal chooses between.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ChoiceLayout {
    /// The device names of option 0 and option 1.
    pub options: [String; 2],
    /// The models as format 1 stores them. Reading a header moves them to the layout.
    #[serde(default, skip_serializing)]
    #[serde(rename = "fit")]
    pub legacy_models_at_close: Vec<String>,
    /// The initial span of the session clock in which responses count towards preference.
    #[serde(rename = "window_us")]
    pub preference_window: Option<Micros>,
    /// Each option's reinforcers per hour, if the schedules fix them.
    #[serde(rename = "programmed")]
    pub programmed_rates_per_hour: Option<[f64; 2]>,
}

impl TrialColumnKind {
    fn from_column(column: &TrialColumn, wiring: &Wiring) -> Self {
        match *column {
            TrialColumn::Expression(_) => Self::Value,
            TrialColumn::PulseCount(id) => Self::Pulses(wiring.devices[id].name.clone()),
            TrialColumn::Latency(id) => Self::Latency(wiring.devices[id].name.clone()),
        }
    }

    pub(super) fn counts_pulses_of(&self, device_name: &str) -> bool {
        matches!(self, Self::Pulses(name) if name == device_name)
    }
}

impl ChoiceLayout {
    /// Returns the layout of the choice in `program`, or `None` if it has no choice.
    fn from_program(program: &Program) -> Option<Self> {
        let choice = program.choice_analysis_config.as_ref()?;
        let rates = choice
            .options
            .map(|id| program.compute_programmed_reinforcers_per_hour(id));
        Some(Self {
            options: choice
                .options
                .map(|id| program.wiring.devices[id].name.clone()),
            legacy_models_at_close: Vec::new(),
            preference_window: choice.initial_preference_window,
            programmed_rates_per_hour: match rates {
                [Some(first_rate), Some(second_rate)] => Some([first_rate, second_rate]),
                _ => None,
            },
        })
    }
}

impl SessionLayout {
    /// Returns the layout of any session that runs `program`.
    pub fn from_program(program: &Program) -> Self {
        let wiring = &program.wiring;
        let is_vehicle = program
            .params
            .get(VEHICLE_PARAM)
            .is_some_and(|param| param.value == "true");
        let mut devices = Vec::with_capacity(wiring.devices.len());
        for (device_id, _) in wiring.iter() {
            let mut descriptor = DeviceDescriptor::from_wiring(wiring, device_id);
            if is_vehicle && descriptor.amounts.mg_per_ml.is_some() {
                descriptor.amounts.mg_per_ml = Some(0.0);
            }
            devices.push(descriptor);
        }
        let mut trial_columns = IndexMap::new();
        for (name, column) in &program.trial_columns {
            trial_columns.insert(name.clone(), TrialColumnKind::from_column(column, wiring));
        }
        Self {
            devices,
            trial_columns,
            choice: ChoiceLayout::from_program(program),
            weight_g: program.weight_grams,
            models_at_close: program.session_close_fit_names.clone(),
        }
    }

    /// Returns whether the summary or a trial column counts the pulses of the device at
    /// `device_index`.
    pub(super) fn are_pulses_counted(&self, device_index: usize) -> bool {
        let device = &self.devices[device_index];
        device.has_counted_pulses()
            || self
                .trial_columns
                .values()
                .any(|column| column.counts_pulses_of(&device.name))
    }

    /// Returns the device called `name`, or `None` if the layout has none.
    pub fn find_device(&self, name: &str) -> Option<&DeviceDescriptor> {
        self.devices.iter().find(|device| device.name == name)
    }

    /// Returns the names of the two options, or an empty slice if the protocol is not a choice.
    pub fn choice_options(&self) -> &[String] {
        match &self.choice {
            Some(choice) => &choice.options,
            None => &[],
        }
    }

    /// Returns whether any device's reinforcers are collected at the device called `name`.
    pub fn is_magazine(&self, name: &str) -> bool {
        self.devices
            .iter()
            .any(|device| device.collected_at.as_deref() == Some(name))
    }

    /// Returns whether the trials' `choice` column is an option's index, 0 or 1, as models need.
    pub fn has_binary_choice_column(&self) -> bool {
        self.models_at_close
            .iter()
            .filter_map(|name| find_model_by_session_fit_name(name))
            .any(|model| model.requirements == DataRequirements::CHOICE_TRIALS)
    }
}
