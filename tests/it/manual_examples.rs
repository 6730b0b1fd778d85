//! Tests of the manual's examples, and of the output of `operant explain`.

use crate::lab::TestLab;
use operant_protocol::library::BUILTIN_PROTOCOLS;
use std::fs;
use std::path::Path;

const PAGES_WITH_TOML_EXAMPLES: [&str; 10] = [
    "README.md",
    "docs/protocols.md",
    "docs/tutorial.md",
    "docs/medstate.md",
    "docs/medpc.md",
    "docs/measures.md",
    "docs/rack.md",
    "docs/safety.md",
    "docs/studies.md",
    "docs/first-day.md",
];

/// Returns the text of each fenced code block of `page` that is tagged with `language`.
fn read_code_blocks(page: &str, language: &str) -> Vec<String> {
    let text = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(page)).unwrap();
    let tag_line = format!("{language}\n");
    let mut code_blocks = Vec::new();
    for fenced_text in text.split("```").skip(1).step_by(2) {
        if let Some(code) = fenced_text.strip_prefix(&tag_line) {
            code_blocks.push(code.to_owned());
        }
    }
    code_blocks
}

/// Returns the methods section that `operant explain` generates for `arguments`.
fn generate_methods_section(lab: &TestLab, arguments: &str) -> String {
    lab.run_json(&format!("explain {arguments}"))["methods"].to_string()
}

#[test]
fn every_toml_example_is_valid_and_every_example_protocol_delivers_a_pulse() {
    let lab = TestLab::new(0, "");
    for page in PAGES_WITH_TOML_EXAMPLES {
        let examples = read_code_blocks(page, "toml");
        assert!(!examples.is_empty(), "{page} has no examples");

        for example in examples {
            lab.write_file("example.toml", &example);
            let output = lab.run_unchecked("check example.toml");
            let stderr = String::from_utf8_lossy(&output.stderr);
            assert!(output.status.success(), "{page}:\n{example}\n{stderr}");

            let is_standalone_protocol = example.contains("[states.") && !example.contains("yoked");
            if !is_standalone_protocol {
                continue;
            }
            let result = lab.run_json(
                "simulate example.toml --data data --seed 1 --time-ceiling 5min --weight 300",
            );
            let pulse_counts = result["summary"]["pulses"].as_object().unwrap();
            assert!(
                pulse_counts.values().any(|count| count.as_u64() > Some(0)),
                "{page}: no pulse is delivered by\n{example}"
            );
        }
    }
}

#[test]
fn tutorial_commands_that_need_no_daemon_succeed() {
    let lab = TestLab::new(0, "");
    let protocol = read_code_blocks("docs/tutorial.md", "toml").pop().unwrap();
    lab.write_file("first.toml", &protocol);
    let script = read_code_blocks("docs/tutorial.md", "sh").concat();
    let commands: Vec<_> = script
        .lines()
        .filter(|line| !line.starts_with("operant start"))
        .collect();

    assert!(commands.len() >= 3);
    for command in commands {
        lab.run_ok(command.strip_prefix("operant ").unwrap());
    }
}

#[test]
fn explain_substitutes_parameter_values_and_omits_unreachable_branches() {
    let lab = TestLab::new(0, "");

    let methods =
        generate_methods_section(&lab, "concurrent_vi --set vi_a=45s --set swap_sides=true");
    for expected in [
        "(VI 45 s) schedule for responses on the right lever",
        "changeover delay of 3 s",
        "after 30 min",
    ] {
        assert!(methods.contains(expected), "{expected}: {methods}");
    }

    let first_press_condition = "if the number of pellets so far was 0";
    assert!(!methods.contains(first_press_condition));
    let methods = generate_methods_section(&lab, "concurrent_vi --set first_press_pays=true");
    assert!(methods.contains(first_press_condition));

    let methods =
        generate_methods_section(&lab, "risky_choice --set condition=P1 --set p_loss=0.9");
    assert!(methods.contains("1 (p = 0.9), 0 (p = 0.05) or 11 (p = 0.05)"));
}

#[test]
fn diagram_of_every_builtin_protocol_shows_all_its_states() {
    let lab = TestLab::new(0, "");
    for file in BUILTIN_PROTOCOLS.files() {
        if file.path().extension() != Some("toml".as_ref()) {
            continue;
        }
        let name = file.path().file_stem().unwrap().to_str().unwrap();

        let explanation = lab.run_ok(&format!("explain {name} --diagram states.svg"));

        let diagram = fs::read_to_string(lab.resolve_path("states.svg")).unwrap();
        for line in file.contents_utf8().unwrap().lines() {
            let Some(section_suffix) = line.strip_prefix("[states.") else {
                continue;
            };
            let state = section_suffix.split([']', '.']).next().unwrap();
            assert!(
                explanation.contains(state) && diagram.contains(&state.to_uppercase()),
                "{name} lacks {state}"
            );
        }
    }
}
