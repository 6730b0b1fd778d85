//! Runs faulty protocols on shockers, pumps and lasers through the real program.

mod doses;
mod pause_alarms;
mod pulse_trains;
mod validation;

use crate::lab::{TestLab, read_event_rows};
use serde_json::Value;
use std::{path::PathBuf, sync::Arc};

/// Tests assert on the line numbers of this text.
const WIRING: &str = r#"
[devices]
left = { kind = "lever", input = 1 }
right = { kind = "lever", input = 2 }
magazine = { kind = "beam", input = 3 }
cue = { kind = "light", output = 1 }
feeder = { output = 2, food = true, pulse = "50 ms", every = "300 ms" }
shocker = { kind = "shocker", output = 3, pulse = "0.5 s", every = "1 s" }
grid = { kind = "shocker", output = 4 }
laser = { kind = "laser", output = 5, pulse = "10 ms", every = "50 ms" }
pump = { kind = "pump", output = 6, pulse = "4 s", every = "10 s", ml_per_s = 0.02, mg_per_ml = 5 }
"#;

const PRESS_DURATION_S: f64 = 0.1;

/// The onset of a press in seconds, and the name of its input.
type Press = (f64, &'static str);

/// Returns a lab with one chamber on `WIRING`, and with `protocol` in `p.toml`.
fn create_lab(protocol: &str) -> TestLab {
    let lab = TestLab::new(0, "[chambers.1]\nwiring = 'box'\nport = 'port1'\n");
    lab.write_file("wirings/box.toml", WIRING);
    lab.write_file("p.toml", &format!("wiring = 'box'\n{protocol}"));
    lab
}

fn build_left_presses(times_s: impl IntoIterator<Item = f64>) -> Vec<Press> {
    times_s.into_iter().map(|time_s| (time_s, "left")).collect()
}

/// Writes `presses` to `inputs.csv`.
fn write_inputs(lab: &TestLab, presses: &[Press]) {
    let mut table = String::from("time_s,name,value\n");
    for (onset_s, name) in presses {
        let offset_s = onset_s + PRESS_DURATION_S;
        table += &format!("{onset_s},{name},1\n{offset_s},{name},0\n");
    }
    lab.write_file("inputs.csv", &table);
}

struct SimulatedSession {
    /// Keeps `directory` in existence after a temporary lab is dropped.
    _temp_directory: Arc<tempfile::TempDir>,
    directory: PathBuf,
    summary: Value,
}

struct Alarm<'a> {
    time_s: f64,
    detail: &'a str,
}

/// Simulates `p.toml` with `presses`, and verifies its log.
fn simulate_and_verify_session(
    lab: &TestLab,
    presses: &[Press],
    options: &str,
) -> SimulatedSession {
    write_inputs(lab, presses);
    let output = lab.run_unchecked(&format!(
        "--json simulate p.toml --data data --inputs inputs.csv {options}"
    ));
    let mut values = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let result = values.next().unwrap().unwrap();
    let Some(directory) = result["folder"].as_str() else {
        panic!("the result has no `folder`: {result}");
    };
    let directory = lab.resolve_path(directory);

    let verification = lab.run_ok(&format!("verify {}", directory.display()));
    assert!(verification.contains("replay exactly"));
    SimulatedSession {
        _temp_directory: lab.temp_directory.clone(),
        directory,
        summary: result["summary"].clone(),
    }
}

impl SimulatedSession {
    /// Returns the onset and offset of each activation of `device`, rounded to 0.01 s.
    fn read_activations(&self, device: &str) -> Vec<(f64, f64)> {
        let mut times_s = Vec::new();
        for (time_s, name, _) in read_event_rows(&self.directory, "output") {
            if name == device {
                times_s.push((time_s * 100.0).round() / 100.0);
            }
        }
        times_s.chunks(2).map(|pair| (pair[0], pair[1])).collect()
    }

    /// Returns the total number of pulses in the log's rows of `kind`.
    fn count_pulses(&self, kind: &str) -> u32 {
        let rows = read_event_rows(&self.directory, kind);
        rows.iter()
            .map(|(_, _, count)| count.parse::<u32>().unwrap())
            .sum()
    }

    /// Returns the first alarm called `name`. Panics if there is none.
    #[track_caller]
    fn get_alarm(&self, name: &str) -> Alarm<'_> {
        let alarms = self.summary["alarms"].as_array().unwrap();
        let alarm = alarms.iter().find(|alarm| alarm["name"] == name).unwrap();
        Alarm {
            time_s: alarm["time_s"].as_f64().unwrap(),
            detail: alarm["detail"].as_str().unwrap(),
        }
    }
}
