//! A blind study shows nothing from which a dose or a group can be computed.

use super::page_client::PageClient;
use super::*;
use serde_json::json;

/// The dose of each group. They have enough digits that no time or seed contains one by chance.
const DOSES: [u64; 2] = [73_100_711, 91_700_933];

/// The multiples of the dose that [`DOSE_PROTOCOL`] computes.
const DOSE_MULTIPLIERS: [u64; 5] = [1, 2, 3, 5, 7];

/// A protocol that computes a parameter, a counter, a carried variable and a column from `dose`.
const DOSE_PROTOCOL: &str = "ends.after = 'length'
params = { length = '0.2 s', dose = 0, doubled = 'dose * 2' }
variables.intake = { default = 0, carry = true }
counters.tripled = 'dose + doubled'
counters.cumulative = 'intake'
columns.amount = 'dose * 7'
[states.trial]
trial = 'begin'
set.intake = 'intake + dose * 5'
when = [{ after = '0.1 s', trial = 'record', goto = 'rest' }]
[states.rest]
";

/// The output of one command or page, or the contents of one file.
struct CapturedOutput {
    source: String,
    bytes: Vec<u8>,
}

impl CapturedOutput {
    fn contains(&self, pattern: impl AsRef<[u8]>) -> bool {
        let pattern = pattern.as_ref();
        self.bytes
            .windows(pattern.len())
            .any(|window| window == pattern)
    }

    /// Returns a multiple of a dose that the output has, as decimal text or as a binary float.
    fn find_dose_multiple(&self) -> Option<u64> {
        for dose in DOSES {
            for factor in DOSE_MULTIPLIERS {
                let value = dose * factor;
                if self.contains(value.to_string()) || self.contains((value as f64).to_le_bytes()) {
                    return Some(value);
                }
            }
        }
        None
    }
}

/// Returns a blind lab whose study gives each group its dose in `dosing`, and none in `probe`.
fn create_blinded_dose_lab() -> TestLab {
    let [low_dose, high_dose] = DOSES;
    let lab = create_lab(&format!(
        "name = 'pilot'
        blind = true
        species = 'Rattus norvegicus'
        sex = 'F'
        born = '2026-01-05'
        subjects = ['R1', 'R2']
        groups = {{ lowdose = {{}}, highdose = {{}} }}
        [phases.dosing]
        protocol = 'task'
        by_group = {{ lowdose.dose = {low_dose}, highdose.dose = {high_dose} }}
        [phases.probe]
        protocol = 'task'
        sessions = 3"
    ));
    lab.write_file(PROTOCOL_PATH, DOSE_PROTOCOL);
    lab
}

/// Returns the standard output and standard error of each of `commands`, which must succeed.
#[track_caller]
fn collect_command_outputs(lab: &TestLab, commands: &[&str]) -> Vec<CapturedOutput> {
    let mut outputs = Vec::new();
    for command in commands {
        let output = lab.run_unchecked(command);
        assert!(output.status.success(), "`{command}` failed: {output:?}");
        outputs.push(CapturedOutput {
            source: command.to_string(),
            bytes: [output.stdout, output.stderr].concat(),
        });
    }
    outputs
}

/// Returns what the daemon shows of the lab, on the command line and on the live page.
fn collect_live_outputs(lab: &TestLab) -> Vec<CapturedOutput> {
    let mut outputs = collect_command_outputs(
        lab,
        &[
            "status",
            "--json status",
            "today",
            "--json today",
            "records R1",
        ],
    );
    let page = PageClient::connect(lab);
    let mut requests = vec![json!("status"), json!("today"), json!("traces")];
    if !lab.get_chamber_status(1)["session"].is_null() {
        requests.push(json!({ "parameters": { "chamber": "1" } }));
    }
    for request in requests {
        outputs.push(CapturedOutput {
            source: format!("page request {request}"),
            bytes: page.send_request(&request).into_bytes(),
        });
    }
    outputs
}

/// Runs `command` with `--out output_directory`, and returns each file that it writes there.
fn collect_written_files(
    lab: &TestLab,
    command: &str,
    output_directory: &str,
) -> Vec<CapturedOutput> {
    lab.run_ok(&format!("{command} --out {output_directory}"));
    let mut outputs = Vec::new();
    let mut paths = vec![lab.resolve_path(output_directory)];
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            paths.extend(
                fs::read_dir(path)
                    .unwrap()
                    .map(|entry| entry.unwrap().path()),
            );
        } else {
            outputs.push(CapturedOutput {
                source: path.display().to_string(),
                bytes: fs::read(path).unwrap(),
            });
        }
    }
    outputs
}

/// Returns every export, review, report page and log of the closed sessions of R1.
fn collect_stored_outputs(lab: &TestLab) -> Vec<CapturedOutput> {
    let mut outputs = collect_command_outputs(
        lab,
        &[
            "export data --format sessions --out -",
            "export data --format trials --out -",
            "export data --format events --out -",
            "export data --format medpc --out -",
            "review data",
            "--json review data",
        ],
    );
    for directory in list_session_directories(lab, "R1") {
        outputs.extend(collect_command_outputs(
            lab,
            &[&format!("log {} --all", directory.display())],
        ));
    }
    outputs.extend(collect_written_files(
        lab,
        "export data --format nwb",
        "nwb",
    ));
    outputs.extend(collect_written_files(lab, "report data", "pages"));
    outputs
}

#[track_caller]
fn assert_outputs_are_blind(outputs: &[CapturedOutput]) {
    let mut leaks = Vec::new();
    for output in outputs {
        if let Some(value) = output.find_dose_multiple() {
            leaks.push(format!("`{}` shows {value}", output.source));
        }
        if output.contains("lowdose") || output.contains("highdose") {
            leaks.push(format!("`{}` shows a group", output.source));
        }
    }
    assert!(leaks.is_empty(), "{leaks:#?}");
}

/// Starts a long session of R1, and returns what is shown while it runs and when it is stopped.
fn run_session_collecting_outputs(lab: &TestLab) -> Vec<CapturedOutput> {
    let mut outputs = collect_command_outputs(
        lab,
        &["--json start 1 --subject R1 --set length=1h --override testing"],
    );
    lab.wait_for_chamber_status(1, "the trial to be recorded", |status| {
        status["session"]["trials"] == 1
    });
    outputs.extend(collect_live_outputs(lab));
    outputs.extend(collect_command_outputs(lab, &["--json stop 1"]));
    lab.wait_for_session_close_and_fits(1);
    outputs.extend(collect_live_outputs(lab));
    outputs
}

#[test]
fn values_computed_from_a_blind_dose_are_hidden_until_the_study_is_unblinded() {
    let lab = create_blinded_dose_lab();
    let _board = lab.spawn_virtual_board(1, "");
    let _daemon = lab.spawn_daemon();
    assert_outputs_are_blind(&run_session_collecting_outputs(&lab));
    assert_outputs_are_blind(&collect_stored_outputs(&lab));
    for measure in ["tripled", "doubled", "amount"] {
        lab.assert_fails_with(&format!("summarise data --measure {measure}"), "blind");
    }

    // This also shows that `find_dose_multiple` searches for values that the outputs can have.
    lab.run_ok("unblind pilot --reason finished");
    let mut outputs =
        collect_command_outputs(&lab, &["today", "export data --format trials --out -"]);
    outputs.extend(collect_written_files(
        &lab,
        "export data --format nwb",
        "unblinded_nwb",
    ));
    for output in outputs {
        assert!(output.find_dose_multiple().is_some(), "{}", output.source);
    }
}

#[test]
fn a_value_carried_from_a_blind_dose_is_hidden_in_later_phases() {
    let lab = create_blinded_dose_lab();
    let _board = lab.spawn_virtual_board(1, "");
    let _daemon = lab.spawn_daemon();
    for _ in ["dosing", "probe"] {
        lab.start_session("1 --subject R1 --override testing");
        lab.wait_for_session_close_and_fits(1);
        assert_outputs_are_blind(&collect_command_outputs(
            &lab,
            &["carry R1", "--json carry R1"],
        ));
    }
    assert_outputs_are_blind(&run_session_collecting_outputs(&lab));
    assert_outputs_are_blind(&collect_stored_outputs(&lab));

    lab.run_ok("unblind pilot --reason finished");
    let outputs = collect_command_outputs(&lab, &["carry R1"]);
    assert!(outputs[0].find_dose_multiple().is_some());
}

const DELAY_STUDY: &str = "name = 'pilot'
blind = true
subjects = ['R1', 'R2']
groups = { lowdose = { interval = 17 }, highdose = { interval = 29 } }
phases.training = { protocol = 'task' }
phases.test = { protocol = 'task', delay_days = 'interval' }
";

/// Asserts that `today` shows R1 and R2 alike but for their names.
#[track_caller]
fn assert_schedule_entries_are_indistinguishable(lab: &TestLab) {
    let slots = lab.run_json("today --data data")["subjects"].take();
    assert_eq!(
        slots[0].to_string().replace("R1", "R2"),
        slots[1].to_string()
    );
}

#[test]
fn a_blind_study_cannot_begin_with_a_delay_that_depends_on_the_group() {
    let lab = create_lab(DELAY_STUDY);
    let _board = lab.spawn_virtual_board(1, "");
    let _daemon = lab.spawn_daemon();

    assert_schedule_entries_are_indistinguishable(&lab);
    lab.assert_fails_with(
        "start 1 --subject R1 --override testing",
        "would reveal its group",
    );
}

#[test]
fn a_begun_blind_study_shows_no_due_date_that_depends_on_the_group() {
    let lab = create_lab(&DELAY_STUDY.replace("delay_days", "set.ratio"));
    let training_date = get_date_days_ago(1);
    lab.run_ok(&format!(
        "simulate pilot --data data --date {training_date} --days 1 --no-fits"
    ));
    lab.write_file(STUDY_PATH, DELAY_STUDY);
    let _board = lab.spawn_virtual_board(1, "");
    let _daemon = lab.spawn_daemon();

    assert_eq!(
        request_daemon_schedule_entry(&lab, "R1").state,
        ScheduleEntryState::Rests
    );
    assert_schedule_entries_are_indistinguishable(&lab);
    let mut outputs = collect_live_outputs(&lab);
    outputs.extend(collect_command_outputs(
        &lab,
        &["review data", "--json review data"],
    ));
    outputs.extend(collect_written_files(&lab, "report data", "pages"));
    outputs.push(CapturedOutput {
        source: "start".into(),
        bytes: run_expecting_failure(&lab, "start 1 --subject R1").into_bytes(),
    });
    assert_outputs_are_blind(&outputs);
    for delay_days in [17, 29] {
        let due_date = training_date + Days::new(delay_days);
        for output in &outputs {
            assert!(
                !output.contains(due_date.to_string()),
                "`{}` shows {due_date}",
                output.source
            );
        }
    }
}
