//! The dry runs report how a protocol ends, detect runtime faults and always terminate.

use super::{
    CommandOutput, build_program_source, replace_in_valid_protocol, run_check,
    run_operant_with_protocol_file,
};
use operant_protocol::engine::EndReason;
use operant_sim::DryRunReport;
use serde_json::Value;

#[test]
fn dry_run_reports_duration_and_pellet_count() {
    // A cycle is a 30 s interval and 3 s of consumption, so 115 s contain 3 reinforcers.
    let text = replace_in_valid_protocol("VI", "FI").replace("2 min", "115 s");
    let expected = CommandOutput {
        is_success: true,
        stdout: concat!(
            "p.toml: ok\n",
            "  with a virtual animal  1:55, 3 pellets; ended on time\n",
            "  with no responses      1:55, 0 pellets; ended on time\n",
            "  with all inputs, fast  1:55, 3 pellets; ended on time\n",
        )
        .into(),
        stderr: String::new(),
    };

    assert_eq!(run_check(&text), expected);

    let json_output = run_operant_with_protocol_file(&["check", "p.toml", "--json"], &text);
    let results: Value = serde_json::from_str(&json_output.stdout).unwrap();
    let dry_runs = &results[0]["dry_run"];
    assert_eq!(dry_runs["virtual_animal"]["pellets"], 3);
    assert_eq!(dry_runs["never_responds"]["duration_s"], 115.0);
}

#[test]
fn dry_run_that_ends_at_the_time_ceiling_is_reported() {
    let output = run_check(replace_in_valid_protocol(
        "after = \"2 min\"",
        "pellets = 2",
    ));

    let stdout = output.stdout;
    assert!(
        output.is_success && stdout.contains("2 pellets; ended on its last pellet"),
        "{stdout}"
    );
    assert!(
        stdout.contains("6:00:00, 0 pellets; DID NOT END BY ITSELF"),
        "{stdout}"
    );
}

#[test]
fn fault_in_any_dry_run_fails_the_check() {
    let negative_duration = replace_in_valid_protocol("\"3 s\"", "\"3 s - pellets * 2 s\"");
    let busy_loop = replace_in_valid_protocol(
        "\"eat\" }",
        "\"eat\" }, { after = \"1 us\", goto = \"respond\" }",
    );
    let division_by_zero = replace_in_valid_protocol(
        "\"eat\" }",
        "\"eat\" }, { after = \"90 s\", deliver.feeder = \"1 / pellets\" }",
    );

    for (text, expected_error) in [
        (
            negative_duration,
            "a virtual animal: `3 s - pellets * 2 s` must be a duration",
        ),
        (busy_loop, "a loop through `respond`"),
        (division_by_zero, "1:30 into the dry run with no responses"),
    ] {
        let output = run_check(text);

        assert!(
            !output.is_success && output.stderr.contains(expected_error),
            "{}",
            output.stderr
        );
    }
}

#[test]
fn yoked_protocol_runs_with_a_simulated_master() {
    let text = replace_in_valid_protocol(
        "response = \"left_lever\", VI = \"interval\"",
        "yoked = true",
    )
    .replace("\"2 min\"", "\"5 * interval\"");

    let report = DryRunReport::generate(&build_program_source(&text), Default::default()).unwrap();

    assert!(report.uses_simulated_master);
    assert_eq!(report.no_input_run.pellet_count, 2);
}

#[test]
fn dry_run_stops_when_its_budget_is_exhausted() {
    let source = build_program_source(
        "ends.after = '744 h'\n[states.a]\nwhen = { after = '200 us', goto = 'a' }",
    );

    let report = DryRunReport::generate_with_budget(100_000, &source, Default::default()).unwrap();

    assert_eq!(report.no_input_run.ending, None);
    assert!(report.to_string().contains("NOT RUN TO ITS END"));
}

#[test]
fn step_that_evaluates_too_many_terms_is_a_fault() {
    let text = format!(
        "ends.after = '1 s'\nvariables.x = 0\n[states.a]\nset.x = '{}x'\n\
         when = {{ if = 'x == 0', goto = 'a' }}",
        "x+".repeat(200)
    );

    let report = DryRunReport::generate(&build_program_source(&text), Default::default()).unwrap();

    assert_eq!(report.no_input_run.ending, Some(EndReason::Fault));
    assert!(report.find_fault().unwrap().contains("1000000 terms"));
}
