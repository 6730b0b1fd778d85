//! Tests the report's pages and the exported tables.

use crate::lab::{TestLab, wait_until};
use operant_api::{Client, Request};
use percent_encoding::percent_decode_str;
use regex::Regex;
use serde_json::Value;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

/// A study whose names contain HTML markup and a spreadsheet formula.
const STUDY_WITH_MARKUP_NAMES: &str = r"name = '<b>S</b>'
subjects = ['=1+1', '<img src=x>']
set.session_length = '60 s'
[groups]
'<i>g' = {}
[phases.'<u>one']
protocol = 'concurrent_vi'
sessions = 4
set.vi_b = ['10 s', '20 s']
";

fn simulate_study() -> TestLab {
    let lab = TestLab::new(1, "");
    lab.write_file("study.toml", STUDY_WITH_MARKUP_NAMES);
    lab.run_ok("simulate study.toml --data data --date 2024-01-01 --no-fits");
    lab
}

#[test]
fn pages_have_valid_links_escape_markup_and_are_rebuilt_incrementally() {
    const REPORT_COMMAND: &str = "report data --out pages";
    let lab = simulate_study();
    let output_directory = lab.resolve_path("pages");

    let first_build = lab.run_json(REPORT_COMMAND);

    assert_eq!(first_build["written"], first_build["pages"]);
    let link_regex = Regex::new("<a href=\"([^\"]+)\"").unwrap();
    for entry in fs::read_dir(&output_directory).unwrap() {
        let page = fs::read_to_string(entry.unwrap().path()).unwrap();
        for markup in ["<b>S", "<img", "<i>g", "<u>one"] {
            assert!(!page.contains(markup), "{page}");
        }
        for link in link_regex.captures_iter(&page) {
            let target = percent_decode_str(&link[1]).decode_utf8().unwrap();
            assert!(output_directory.join(&*target).is_file(), "{target}");
        }
    }
    assert_eq!(lab.run_json(REPORT_COMMAND)["written"], 0);

    lab.run_ok("exclude =1+1 --reason <script>x --data data");
    let rewritten_count = lab.run_json(REPORT_COMMAND)["written"].as_u64().unwrap();
    assert!((3..=4).contains(&rewritten_count), "{rewritten_count}");
    let subject_page = fs::read_to_string(output_directory.join("subject-=1+1.html")).unwrap();
    assert!(subject_page.contains("excluded: &lt;script&gt;x"));
    assert!(subject_page.contains("Preference by day"));
}

/// Runs `operant fit` with `arguments`, and returns each fit's subject and `statistic`.
fn get_fit_statistics(lab: &TestLab, arguments: &str, statistic: &str) -> Vec<(Value, f64)> {
    let result = lab.run_json(&format!("fit {arguments}"));
    let fits = result["fits"].as_array().unwrap();
    fits.iter()
        .map(|fit| (fit["subject"].clone(), fit[statistic].as_f64().unwrap()))
        .collect()
}

#[test]
fn exported_tables_contain_no_formula_and_give_the_same_fits_as_the_data_directory() {
    let lab = simulate_study();
    lab.run_ok("simulate risky_choice --data data --subject R --seed 1 --set fixed_interval=1s --set free_trials=50");
    lab.run_ok("exclude =1+1 2024-01-02 --reason @sum --data data");

    for (format, model, statistic) in [
        ("days", "averaging --model stwr", "rss"),
        ("trials", "rl", "aic"),
    ] {
        lab.run_ok(&format!("export data --format {format} --out table.csv"));
        let from_directory = get_fit_statistics(&lab, &format!("{model} data"), statistic);
        let from_table = get_fit_statistics(&lab, &format!("{model} table.csv"), statistic);
        assert!(from_directory.len() >= 2);
        assert_eq!(from_directory, from_table);
    }

    let export = lab.run_json("export data --format sessions --out table.csv");
    assert_eq!(export["count"], 9);
    let mut table = csv::Reader::from_path(lab.resolve_path("table.csv")).unwrap();
    for row in table.records() {
        for cell in &row.unwrap() {
            assert!(!cell.starts_with(['=', '@']), "{cell}");
        }
    }
}

/// Sends a GET request for `path` to the daemon at `address`, and returns the whole response.
fn send_get_request(address: &str, path: &str) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    write!(
        stream,
        "GET {path} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\r\n"
    )
    .unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    response
}

#[test]
fn the_daemon_updates_reports_and_serves_them_only_with_their_key() {
    let lab = TestLab::new(1, "");
    let _board = lab.spawn_virtual_board(1, "--speed 100");
    let _daemon = lab.spawn_daemon();
    let client = Client(lab.resolve_path("socket"));
    let page_url = client
        .send_request::<Value>(&Request::GetPageUrl)
        .unwrap()
        .to_string();
    let reports_url = client
        .send_request::<Value>(&Request::GetReportsUrl)
        .unwrap()
        .to_string();
    let address_regex = Regex::new(r"127\.0\.0\.1:\d+").unwrap();
    let address = address_regex.find(&page_url).unwrap().as_str();
    let index_path = reports_url.trim_matches('"');

    lab.start_session("1 --subject Rex --protocol concurrent_vi --set session_length=10s");

    let index_response = wait_until("the report to list Rex", || {
        let response = send_get_request(address, index_path);
        if response.contains("Rex") {
            Some(response)
        } else {
            None
        }
    });
    assert!(index_response.contains("sandbox"));
    let wrong_key_response = send_get_request(address, "/reports/guess/index.html");
    assert!(wrong_key_response.starts_with("HTTP/1.1 401"));
    let traversal_path = index_path.replace("index", "..%2Freports%2Findex");
    assert!(send_get_request(address, &traversal_path).starts_with("HTTP/1.1 404"));
}

#[test]
fn a_study_with_a_compound_criterion_is_not_rebuilt_when_unchanged() {
    let lab = TestLab::new(0, "");
    let study = r"name = 's'
subjects = ['A']
[phases.p]
protocol = 'drl'
sessions = 1
until = 'pellets > 1 and trials >= 0'";
    lab.write_file("studies/s.toml", study);
    lab.run_ok("simulate s --data data");
    lab.run_ok("report data");

    assert_eq!(lab.run_json("report data")["written"], 0);
}
