//! Commands that add a record about a subject, and leave every log untouched.

use super::options::{RecordsArgs, create_keyword_parser, parse_date, parse_grams, parse_setting};
use super::output::{OutputFormat, format_table, print_result};
use anyhow::{Context, Result, ensure};
use chrono::NaiveDate;
use operant_api::Request;
use operant_lab::commands::{RecordLine, SubjectCommand};
use operant_lab::records::CareKind;
use operant_lab::{RackActivity, SessionVerificationScope};
use operant_protocol::Setting;
use operant_session::log::{SubjectId, current_local_time};
use serde_json::json;
use std::path::Path;
use strum::VariantNames;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Record a subject's body weight
    Weigh {
        /// The animal's name
        #[arg(required_unless_present = "sheet")]
        subject: Option<SubjectId>,
        /// Its weight in grams
        #[arg(value_parser = parse_grams, required_unless_present = "sheet")]
        grams: Option<f64>,
        /// Read a CSV file instead, with a row for each weighing, each day or each subject
        #[arg(long, value_name = "FILE", conflicts_with_all = ["subject", "grams", "date"])]
        sheet: Option<std::path::PathBuf>,
        /// The day on which it was weighed [default: today]
        #[arg(long, value_name = "DATE", value_parser = parse_date)]
        date: Option<NaiveDate>,
        /// Record it even if it is far from the last
        #[arg(long)]
        confirm: bool,
        #[command(flatten)]
        records: RecordsArgs,
        #[command(flatten)]
        dialect: crate::dialect::DialectArgs,
    },
    /// Withdraw a weight that was a mistake
    Unweigh {
        #[command(flatten)]
        subject_args: SubjectArgs,
        /// The day of the weight [default: the latest]
        #[arg(long, value_name = "DATE", value_parser = parse_date)]
        date: Option<NaiveDate>,
    },
    /// Add to a subject's care record: surgery, analgesia, food given, death and the like
    Care {
        /// The animal's name
        subject: SubjectId,
        /// The kind of entry
        #[arg(ignore_case = true, value_parser = create_keyword_parser::<CareKind>(CareKind::VARIANTS))]
        kind: CareKind,
        /// What was done or seen, and by whom
        text: Vec<String>,
        /// The day on which it happened [default: today]
        #[arg(long, value_name = "DATE", value_parser = parse_date)]
        date: Option<NaiveDate>,
        #[command(flatten)]
        records: RecordsArgs,
    },
    /// Let subjects that an edit to their study holds go on as edited
    Accept {
        /// The animals' names
        #[arg(required = true, value_name = "SUBJECT")]
        subjects: Vec<SubjectId>,
        /// Their study is a new one, not their last under another name
        #[arg(long)]
        afresh: bool,
        /// Why, for the record
        #[arg(long, value_name = "TEXT")]
        reason: String,
        #[command(flatten)]
        records: RecordsArgs,
    },
    /// Leave a session, or one measure of it, out of the analyses
    Exclude {
        #[command(flatten)]
        session_args: SessionArgs,
        /// Only this trial column or counter, such as latency_s
        #[arg(long, value_name = "NAME")]
        measure: Option<String>,
    },
    /// Undo a session's exclusions
    Include(SessionArgs),
    /// Give a session to the subject that really ran in it
    Correct {
        #[command(flatten)]
        session_args: SessionArgs,
        /// The animal that was really in the chamber
        #[arg(long, value_name = "NAME")]
        to: SubjectId,
    },
    /// Take a subject out of its study
    Withdraw(SubjectArgs),
    /// Put a withdrawn subject back
    Reinstate(SubjectArgs),
    /// Have a subject start a phase again
    Repeat(PhaseArgs),
    /// Move a subject on from a phase
    Advance(PhaseArgs),
    /// Show the values that a subject carries to its next session, or set one
    Carry {
        /// The animal's name
        subject: SubjectId,
        /// The value to start its next session from
        #[arg(value_name = "NAME=VALUE", value_parser = parse_setting, requires = "reason")]
        setting: Option<Setting>,
        /// Why, for the record
        #[arg(long, value_name = "TEXT", requires = "setting")]
        reason: Option<String>,
        #[command(flatten)]
        records: RecordsArgs,
    },
    /// List a subject's weights, care and decisions, each with its ID
    Records {
        /// The animal's name
        subject: SubjectId,
        #[command(flatten)]
        records: RecordsArgs,
    },
    /// Cancel any decision about a subject
    Undo {
        #[command(flatten)]
        subject_args: SubjectArgs,
        /// The decision's ID, as `operant records` lists it
        id: String,
    },
}

#[derive(Debug, clap::Args)]
pub(crate) struct SubjectArgs {
    /// The animal's name
    subject: SubjectId,
    /// Why, for the record
    #[arg(long, value_name = "TEXT")]
    reason: String,
    #[command(flatten)]
    records: RecordsArgs,
}

#[derive(Debug, clap::Args)]
pub(crate) struct SessionArgs {
    #[command(flatten)]
    subject_args: SubjectArgs,
    /// The session's date or folder [default: the subject's latest]
    session: Option<String>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct PhaseArgs {
    #[command(flatten)]
    subject_args: SubjectArgs,
    /// The phase [default: the one that `today` shows]
    phase: Option<String>,
}

/// Executes `command`, and prints what was recorded or the records that it asks for.
pub(crate) fn run(command: Command, format: OutputFormat) -> Result<()> {
    let description = match command {
        Command::Weigh {
            sheet: Some(path),
            confirm,
            records,
            dialect,
            ..
        } => record_weight_sheet(&path, &dialect.to_dialect(), confirm, &records)?,
        Command::Weigh {
            subject,
            grams,
            date,
            confirm,
            records,
            ..
        } => {
            let (subject, grams) = subject
                .zip(grams)
                .context("name a subject and its weight")?;
            execute_command(
                &subject,
                SubjectCommand::Weigh {
                    grams,
                    date,
                    confirmed: confirm,
                },
                &records,
            )?
        }
        Command::Unweigh { subject_args, date } => {
            subject_args.execute(|reason| SubjectCommand::Unweigh {
                date,
                grams: None,
                reason,
            })?
        }
        Command::Care {
            subject,
            kind,
            text,
            date,
            records,
        } => execute_command(
            &subject,
            SubjectCommand::Care {
                kind,
                date,
                text: text.join(" "),
            },
            &records,
        )?,
        Command::Accept {
            subjects,
            afresh,
            reason,
            records,
        } => {
            return accept_each(
                &subjects,
                &SubjectCommand::Accept {
                    afresh,
                    seen: None,
                    reason,
                },
                &records,
                format,
            );
        }
        Command::Exclude {
            session_args,
            measure,
        } => session_args.execute(|session, reason| SubjectCommand::Exclude {
            session,
            measure,
            reason,
        })?,
        Command::Include(session_args) => {
            session_args.execute(|session, reason| SubjectCommand::Include { session, reason })?
        }
        Command::Correct { session_args, to } => {
            session_args.execute(|session, reason| SubjectCommand::Correct {
                session,
                subject: to,
                reason,
            })?
        }
        Command::Withdraw(subject_args) => {
            subject_args.execute(|reason| SubjectCommand::Withdraw {
                study: None,
                reason,
            })?
        }
        Command::Reinstate(subject_args) => {
            subject_args.execute(|reason| SubjectCommand::Reinstate { reason })?
        }
        Command::Repeat(PhaseArgs {
            subject_args,
            phase,
        }) => subject_args.execute(|reason| SubjectCommand::Repeat {
            study: None,
            phase,
            reason,
        })?,
        Command::Advance(PhaseArgs {
            subject_args,
            phase,
        }) => subject_args.execute(|reason| SubjectCommand::Advance {
            study: None,
            phase,
            reason,
        })?,
        Command::Carry {
            subject,
            setting: Some(Setting { name, value, .. }),
            reason,
            records,
        } => execute_command(
            &subject,
            SubjectCommand::Carry {
                name,
                value,
                reason: reason.unwrap_or_default(),
            },
            &records,
        )?,
        Command::Carry {
            subject, records, ..
        } => return print_carried_values(&subject, &records, format),
        Command::Records { subject, records } => return print_records(&subject, &records, format),
        Command::Undo { subject_args, id } => {
            subject_args.execute(|reason| SubjectCommand::Undo {
                decision: id,
                reason,
            })?
        }
    };
    print_description(&description, format)
}

impl SubjectArgs {
    /// Executes the command that `create_command` makes from the reason.
    fn execute(self, create_command: impl FnOnce(String) -> SubjectCommand) -> Result<String> {
        execute_command(&self.subject, create_command(self.reason), &self.records)
    }
}

impl SessionArgs {
    /// Executes the command that `create_command` makes from the session's name and the reason.
    fn execute(
        self,
        create_command: impl FnOnce(Option<String>, String) -> SubjectCommand,
    ) -> Result<String> {
        let session = self.session.map(normalize_session_argument);
        self.subject_args
            .execute(|reason| create_command(session, reason))
    }
}

/// Returns `argument` as an ISO 8601 date if it is a date, and otherwise unchanged.
fn normalize_session_argument(argument: String) -> String {
    match parse_date(&argument) {
        Ok(date) => date.to_string(),
        Err(_) => argument,
    }
}

/// Applies `command` to `subject`, and returns a description of what was recorded.
fn execute_command(
    subject: &SubjectId,
    command: SubjectCommand,
    records: &RecordsArgs,
) -> Result<String> {
    let request = Request::ApplySubjectCommand {
        subject: subject.clone(),
        command: command.clone(),
    };
    records.request_or_run(request, |store| {
        store.execute_command(
            subject,
            command,
            RackActivity::default(),
            current_local_time(),
        )
    })
}

fn print_description(description: &str, format: OutputFormat) -> Result<()> {
    print_result(format, &json!({ "recorded": description }), |_| {
        format!("{description}\n")
    })
}

/// Records each weighing in the CSV file `path`, and returns a description of what was recorded.
fn record_weight_sheet(
    path: &Path,
    dialect: &operant_formats::table::Dialect,
    is_confirmed: bool,
    records: &RecordsArgs,
) -> Result<String> {
    let sheet = operant_exchange::weight_sheet::read_weighings(path, dialect)?;
    let request = Request::ImportWeights {
        weighings: sheet.clone(),
        is_confirmed,
    };
    records.request_or_run(request, |store| store.record_weights(sheet, is_confirmed))
}

/// Executes `command` for each of `subjects`, and then fails if any was refused.
fn accept_each(
    subjects: &[SubjectId],
    command: &SubjectCommand,
    records: &RecordsArgs,
    format: OutputFormat,
) -> Result<()> {
    let mut descriptions = Vec::new();
    let mut errors = Vec::new();
    for subject in subjects {
        match execute_command(subject, command.clone(), records) {
            Ok(description) => descriptions.push(description),
            Err(error) => errors.push(format!("{error:#}")),
        }
    }
    if !descriptions.is_empty() {
        print_description(&descriptions.join("\n"), format)?;
    }
    ensure!(errors.is_empty(), errors.join("\n"));
    Ok(())
}

fn print_carried_values(
    subject: &SubjectId,
    records: &RecordsArgs,
    format: OutputFormat,
) -> Result<()> {
    let request = Request::GetCarriedValues {
        subject: subject.clone(),
    };
    let values = records.request_or_run(request, |store| {
        store
            .read_snapshot(SessionVerificationScope::All)
            .list_carried_values(subject)
    })?;
    print_result(format, &values, |values| {
        let rows = values.iter().map(|setting| {
            [
                setting.name.clone(),
                setting.value.clone(),
                setting.source.to_string(),
            ]
        });
        format_table(["name", "value", "from"], rows)
    })
}

fn print_records(subject: &SubjectId, records: &RecordsArgs, format: OutputFormat) -> Result<()> {
    let request = Request::ListRecords {
        subject: subject.clone(),
    };
    let lines = records.request_or_run(request, |store| {
        store
            .read_snapshot(SessionVerificationScope::All)
            .list_record_lines(subject)
    })?;
    print_result(format, &lines, |lines| {
        if lines.is_empty() {
            return format!("Nothing has been recorded for {subject}.\n");
        }
        format_table(
            ["id", "recorded", "what"],
            lines.iter().map(format_record_line),
        )
    })
}

fn format_record_line(line: &RecordLine) -> [String; 3] {
    // A person's text must not be able to send control sequences to the terminal.
    let text = line.text.replace(char::is_control, " ");
    [
        line.id.clone().unwrap_or_default(),
        line.at.format("%F %R").to_string(),
        if line.undone {
            format!("(undone) {text}")
        } else {
            text
        },
    ]
}
