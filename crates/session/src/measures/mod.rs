//! Named values of a closed session, or of a lab's own table: for the whole, a trial, a bin of time
//! or a window around an event. Criteria, flags, exports, figures and statistics all use them.
//!
//! Each is computed from the log on request, so it applies to sessions of any age. A query takes
//! these steps:
//!
//! 1. `resolve` gives each name its meaning in the session, and builds a `graph` of formulas.
//! 2. `grouping` and `partition` divide the session into cells, by the query's factors and bins.
//! 3. `evaluate` computes the graph in each `cell`, from the `timeline` and the trial table, which
//!    `record` reads when they are first needed.
//! 4. `sampler` returns the values with their weights, as [`Observation`]s.

mod attribute;
mod bins;
mod builtin;
mod cache;
mod cell;
mod columns;
mod cursor;
mod dimension;
mod evaluate;
mod factor;
mod graph;
mod grouping;
mod interval;
mod items;
mod label_reader;
mod latency;
mod level;
mod line_filter;
mod naming;
mod observation;
mod observe;
mod parameter;
mod partition;
mod quantity;
mod record;
mod resolve;
mod response_table;
mod run;
mod sampler;
mod series;
mod span;
mod table;
mod timeline;
mod timeline_reader;
mod totals;
mod variable;
mod window;

pub use cache::MeasureCache;
pub use columns::NumericTrialTable;
pub use label_reader::LabelReader;
pub use level::FactorLevel;
pub use naming::ProtocolSymbols;
pub use observation::{MeasureSample, Observation, SessionLabels, SessionObservations, Title};
pub use run::MeasuredSession;
pub use table::evaluate_query_on_csv;
pub use totals::{compute_counter_or_total, compute_responses_per_minute, list_total_names};
