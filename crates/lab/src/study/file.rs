//! The syntax of a study file.
//!
//! The doc comments here are the descriptions in the JSON schema, which editors show for each key.

use super::analyses::AnalysisEntry;
use operant_formats::document::{NamedEntries, OneOrMany, ScalarText, Shorthand, Spanned};
use schemars::JsonSchema;
use serde::Deserialize;

pub(crate) type Name = Spanned<String>;
pub(crate) type ValueList = Spanned<OneOrMany<Spanned<ScalarText>>>;
pub(crate) type Values = NamedEntries<ValueList>;
pub(crate) type Attributes = NamedEntries<Spanned<ScalarText>>;
pub(crate) type Criteria = Spanned<OneOrMany<Spanned<Shorthand<CriterionEntry>>>>;

operant_formats::impl_document!(StudyFile);

/// An Operant study.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "Operant study")]
pub struct StudyFile {
    /// Sessions are filed under this name, so keep it once the study has begun.
    pub name: Name,
    /// Seeds the random assignment. Default: 1.
    #[schemars(range(min = 0, max = 4_294_967_295u32))]
    pub seed: Option<u32>,
    /// The animals, or the name of a CSV sheet of them. A list inside the list is a cage, whose animals share a group.
    pub subjects: Spanned<OneOrMany<OneOrMany<Spanned<ScalarText>>>>,
    /// The subjects fill these chambers in order, one squad after another.
    pub chambers: Option<OneOrMany<Spanned<ScalarText>>>,
    /// Weekdays, and dates written YYYY-MM-DD in quotes, on which nobody runs.
    pub rest_on: Option<OneOrMany<Name>>,
    /// Whether a session that was stopped or interrupted counts toward its phase. Default: false.
    pub count_interrupted: Option<bool>,
    /// Whether an excluded session counts toward its phase. Default: false.
    pub count_excluded: Option<bool>,
    /// Show no subject's group or treatment until `operant unblind`. Default: false.
    pub blind: Option<bool>,
    /// The animals' species in Latin, such as "Rattus norvegicus", for NWB files.
    pub species: Option<Name>,
    /// Their sex: "M", "F" or "unknown".
    pub sex: Option<Name>,
    /// Their date of birth, written YYYY-MM-DD in quotes.
    pub born: Option<Name>,
    /// Their strain, such as "Long-Evans".
    pub strain: Option<Spanned<ScalarText>>,
    /// Their cage. Default: if `subjects` has cages, each one's number from 1.
    pub cage: Option<Spanned<ScalarText>>,
    /// The lab's own attributes of every animal, as in { supplier = "Envigo" }. Each is a factor and an exported column.
    pub attributes: Option<Attributes>,
    /// The attributes that random assignment balances, in addition to sex. An empty list turns stratification off.
    pub stratify_by: Option<OneOrMany<Name>>,
    /// Who runs the study, each as "Surname, Given name", for NWB files.
    pub experimenter: Option<OneOrMany<String>>,
    /// Where it is run.
    pub institution: Option<String>,
    /// Who is yoked to whom.
    pub yoking: Option<Yoking>,
    /// Parameters for every session.
    pub set: Option<Values>,
    /// Each group, with its parameters.
    pub groups: Option<NamedEntries<Values>>,
    /// Form the groups part-way, by rank matching, instead of at random.
    pub rank_matching: Option<Spanned<RankMatching>>,
    /// Each factor, with the parameters of each of its levels. They are crossed within groups.
    pub counterbalance: Option<NamedEntries<Spanned<OneOrMany<Values>>>>,
    /// The body weight to keep the animals at.
    pub weight: Option<Weight>,
    /// What is particular to one animal.
    pub subject: Option<NamedEntries<SubjectEntry>>,
    /// The phases, in order.
    pub phases: NamedEntries<PhaseEntry>,
    /// The group statistics that `operant analyse` runs, in order.
    pub analyses: Option<NamedEntries<AnalysisEntry>>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RankMatching {
    /// Subjects are ranked on the end of this phase, once all have finished it.
    pub after: Name,
    /// What to rank on: any measure, such as pellets or one of the protocol's own.
    pub measure: Name,
    /// How many of a phase's last sessions to average. Default: 2.
    #[schemars(range(min = 1, max = 1000))]
    pub last: Option<u16>,
    /// Earlier phases on whose ends the groups must be balanced too.
    pub also_balance: Option<OneOrMany<Name>>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Weight {
    /// The target, as a percentage of the free-feeding weight.
    pub percent: Spanned<f64>,
    /// How many percent below its target an animal is underweight. Default: 5.
    pub tolerance: Option<Spanned<f64>>,
    /// Free-feeding grams by date (YYYY-MM-DD), for growing animals.
    pub curve: Option<NamedEntries<Spanned<f64>>>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SubjectEntry {
    /// Its group, instead of a random one.
    pub group: Option<Name>,
    /// Its chamber.
    pub chamber: Option<Spanned<ScalarText>>,
    /// Its squad.
    #[schemars(range(min = 1, max = 1000))]
    pub squad: Option<u16>,
    /// A subject listed earlier, whose group, counterbalancing and order of treatments it takes.
    pub replaces: Option<Name>,
    /// Its free-feeding weight in grams. With a curve, at the curve's first date.
    pub free_weight: Option<Spanned<f64>>,
    /// Its species, instead of the study's.
    pub species: Option<Name>,
    /// Its sex, instead of the study's.
    pub sex: Option<Name>,
    /// Its date of birth, instead of the study's.
    pub born: Option<Name>,
    /// Its strain, instead of the study's.
    pub strain: Option<Spanned<ScalarText>>,
    /// Its cage, instead of the study's.
    pub cage: Option<Spanned<ScalarText>>,
    /// Its own attributes, as in { ear_tag = 417 }. Each replaces the study's of the same name.
    pub attributes: Option<Attributes>,
    /// Its own parameters.
    pub set: Option<Values>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Yoking {
    /// Each pair or triad, with its master first.
    pub sets: OneOrMany<Spanned<OneOrMany<Spanned<ScalarText>>>>,
    /// The group of each place in a set.
    pub groups: Option<Spanned<OneOrMany<Name>>>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PhaseEntry {
    /// A protocol's name, or a path ending in .toml.
    pub protocol: Name,
    /// What yoked subjects run while their masters run `protocol`.
    pub yoked_protocol: Option<Name>,
    /// How many sessions it lasts: with `until` the most, with `treatments` for each. Default: 1, or no limit with `until`.
    #[schemars(range(min = 1, max = 10_000))]
    pub sessions: Option<u16>,
    /// It ends when this holds, or all of these.
    pub until: Option<Criteria>,
    /// The subject goes back to the phase or stage before when this holds.
    pub back_if: Option<Criteria>,
    /// It is run once for each of these, as NAME_1, NAME_2 and on. Each changes parameters, or names that the criteria use.
    pub stages: Option<Spanned<OneOrMany<Values>>>,
    /// Each subject has each of these, with its parameters, in the order of a balanced Latin square.
    pub treatments: Option<NamedEntries<Values>>,
    /// How many sessions with no treatment come before each treatment.
    #[schemars(range(min = 0, max = 100))]
    pub baseline_sessions: Option<u16>,
    /// The fewest days between one treatment and the next.
    #[schemars(range(min = 0, max = 1000))]
    pub washout_days: Option<u16>,
    /// If its sessions run out before `until` holds, by default a subject meets an objection at its next start. With true it is held until `advance` or `repeat`; with false it goes on.
    pub wait_if_unmet: Option<bool>,
    /// With `until`, the fewest sessions.
    #[schemars(range(min = 1, max = 10_000))]
    pub min_sessions: Option<u16>,
    /// It is left out if this holds at the end of the phase before.
    pub skip_if: Option<Criteria>,
    /// Only these groups run it.
    pub groups: Option<OneOrMany<Name>>,
    /// It begins this many calendar days after the subject's last session.
    pub delay_days: Option<Spanned<ScalarText>>,
    /// Count the delay from the last session of this phase instead.
    pub after: Option<Name>,
    /// Its parameters. A list gives one value for each session in turn.
    pub set: Option<Values>,
    /// Parameters for each group in this phase.
    pub by_group: Option<NamedEntries<Values>>,
    /// Parameters for a subject's first session of it.
    pub first_session: Option<Values>,
    // This is not a key: `expand_stages` sets it to the name of the phase that listed the stage.
    #[serde(skip)]
    pub ladder_name: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CriterionEntry {
    /// A condition on a session's measures, such as "correct >= 50 and accuracy >= 0.8".
    #[serde(rename = "if")]
    pub condition: Option<Spanned<ScalarText>>,
    /// In place of `if`: pellets, trials, preference, infusions and the like, or one of the protocol's own.
    pub measure: Option<Name>,
    /// It must be this or more.
    pub at_least: Option<f64>,
    /// It must be this or less.
    pub at_most: Option<f64>,
    /// Its highest and lowest values must be no further apart than this.
    pub stable_within: Option<f64>,
    /// Over this many sessions in a row. Default: 1, or 3 for stability.
    #[schemars(range(min = 1, max = 1000))]
    pub in_a_row: Option<u16>,
    /// On this many of the last `of_last` sessions.
    #[schemars(range(min = 1, max = 1000))]
    pub on: Option<u16>,
    /// How many of the latest sessions `on` looks at.
    #[schemars(range(min = 1, max = 1000))]
    pub of_last: Option<u16>,
}
