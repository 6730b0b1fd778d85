//! The protocol language, and the engine that runs it.
//!
//! [`compile_protocol`] checks a protocol file against a [`Wiring`] and returns a [`Program`].
//! [`engine::Engine`] runs that program as a pure function of its stimuli, with no clock or I/O.
//!
//! - [`library`] finds protocols and wirings by name or path, and holds the built-in ones.
//! - [`explain`] describes a program in English and as a state diagram.
//! - [`definitions`], [`formula`] and [`query`] describe the measures and figures of a protocol.
//!   `operant-session` evaluates them.
//! - [`catalog`] lists the models that a file can name. `operant-analysis` fits them.

pub mod catalog;
mod compile;
pub mod definitions;
mod device_kind;
pub mod duration;
pub mod engine;
pub mod explain;
mod expr;
pub mod figure;
pub mod formula;
pub mod library;
mod program;
pub mod protocol_file;
pub mod query;
mod semantics;
mod setting;
mod statistic;
mod value;
mod wiring;
pub mod wiring_file;

pub use compile::{
    FREQUENCY_UNITS, PLACEHOLDER_WEIGHT_GRAMS, ProtocolInterface, ProtocolInterfaceCache,
    compile_protocol, load_declared_wiring, parse_interface, parse_quantity, validate_column_name,
    validate_name,
};
pub use definitions::MeasureAndFigureDefinitions;
pub use device_kind::{DeviceKind, format_count};
pub(crate) use expr::{BuiltinVariable, DeviceOrScheduleAttribute, Expr, Operand};
pub use formula::Formula;
pub use program::{
    Actions, ChoiceConfig, Delivery, DrawId, EndConditions, Flash, Param, Program, RequirementKind,
    RequirementSeries, Rule, Schedule, ScheduleId, State, StateId, TrialColumn, Variable,
    VariableId, WordId,
};
pub(crate) use program::{
    ChangeoverFrom, CounterScope, Distribution, Draw, OverlapPolicy, ResponseCounter,
    SamplingMethod, Transition, TrialAction, Trigger,
};
pub use semantics::SemanticsVersion;
pub use setting::{Setting, SettingSource, WEIGHT_NAME};
pub(crate) use value::{Value, ValueType};
pub use wiring::{Device, DeviceId, DoseCalibration, HoldError, TrainError, Wiring};

/// Declares the newtype `$name`, which can index a `Vec<$item>` and no other list.
macro_rules! index {
    ($name:ident of $item:ty) => {
        #[doc = concat!("The index of a `", stringify!($item), "` in its list.")]
        #[allow(unreachable_pub, reason = "only some are needed outside")]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub usize);

        impl std::ops::Index<$name> for Vec<$item> {
            type Output = $item;
            fn index(&self, id: $name) -> &$item {
                &self[id.0]
            }
        }
    };
}
use index;

/// The name of the parameter that says that the syringe holds no drug.
///
/// It does not change the duration of infusions.
pub const VEHICLE_PARAM: &str = "vehicle";
