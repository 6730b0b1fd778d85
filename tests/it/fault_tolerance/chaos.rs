//! Runs a full rack under every kind of fault at once.

use super::*;
use crate::lab::read_json;
use std::process::{Command, Stdio};
use std::{fs, io, thread::sleep, time::Duration};

const CHAMBER_COUNT: usize = 24;
/// The sessions of chambers 1 to this run until stopped. The rest end during the faults.
const LONG_SESSION_COUNT: usize = 18;
const KILL_COUNT: usize = 50;

/// A 16 MB filesystem, which is unmounted when dropped.
struct TmpfsMount {
    mount_point: PathBuf,
}

fn build_root_command(program: &str) -> Command {
    let launcher = if rustix::process::geteuid().is_root() {
        "env"
    } else {
        "sudo"
    };
    let mut command = Command::new(launcher);
    command.arg(program);
    command
}

impl TmpfsMount {
    fn mount_at(mount_point: PathBuf) -> Self {
        fs::create_dir(&mount_point).unwrap();
        let status = build_root_command("mount")
            .args(["-t", "tmpfs", "-o", "size=16m", "tmpfs"])
            .arg(&mount_point)
            .status()
            .unwrap();
        assert!(status.success());
        Self { mount_point }
    }

    fn fill_free_space(&self) {
        let mut filler = fs::File::create(self.mount_point.join("filler")).unwrap();
        let error = io::copy(&mut io::repeat(1), &mut filler).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::StorageFull);
    }

    fn restore_free_space(&self) {
        fs::remove_file(self.mount_point.join("filler")).unwrap();
    }
}

impl Drop for TmpfsMount {
    fn drop(&mut self) {
        build_root_command("umount")
            .arg(&self.mount_point)
            .status()
            .ok();
    }
}

#[test]
#[ignore = "mounts a filesystem"]
fn start_is_rejected_with_too_little_disk_space() {
    let lab = TestLab::new(1, "");
    let _disk = TmpfsMount::mount_at(lab.resolve_path("data"));
    let _board = lab.spawn_virtual_board(1, "");
    let _daemon = lab.spawn_daemon();

    lab.assert_fails_with(
        "start 1 --subject A --protocol concurrent_vi",
        "and a start needs 50 MB",
    );

    assert!(!lab.resolve_path("data/A").exists());
}

#[test]
#[ignore = "takes a minute, and mounts a filesystem"]
fn a_rack_recovers_from_kills_disconnects_power_cuts_and_a_full_disk() {
    let extra_rack_toml = r#"[storage]
least_free_mb = 1
[recovery]
resume_within = "5 min"
"#;
    let lab = TestLab::new(CHAMBER_COUNT, extra_rack_toml);
    let disk = TmpfsMount::mount_at(lab.resolve_path("data"));
    let mut boards: Vec<_> = (1..=CHAMBER_COUNT)
        .map(|chamber| spawn_scripted_board(&lab, chamber))
        .collect();
    let mut daemon = lab.spawn_daemon();
    let sessions = start_all_sessions(&lab);
    wait_for_next_pellet(&lab, LONG_SESSION_COUNT);

    let mut rng = fastrand::Rng::with_seed(5);
    let mut power_cut_counts = [0; CHAMBER_COUNT];
    for round in 0..KILL_COUNT {
        let unplugged_index = rng.usize(6..CHAMBER_COUNT);
        let power_cut_index = rng.usize(..12);
        boards[unplugged_index].send_signal(UNPLUG_CABLE_SIGNAL);
        if round % 3 == 0 && power_cut_index != unplugged_index {
            power_cycle_board(&lab, power_cut_index + 1, &mut boards[power_cut_index]);
            power_cut_counts[power_cut_index] += 1;
        }
        if round == 20 {
            disk.fill_free_space();
            let connected_chamber = if unplugged_index == 12 { 14 } else { 13 };
            wait_for_alarm(&lab, connected_chamber, "disk");
        } else if round == 32 {
            disk.restore_free_space();
        }

        sleep(Duration::from_millis(rng.u64(..900)));
        assert!(
            daemon.0.try_wait().unwrap().is_none(),
            "the daemon exited before it was killed"
        );
        drop(daemon);
        if round % 7 == 0 {
            sleep(Duration::from_secs(1));
        }

        boards[unplugged_index].send_signal(PLUG_IN_CABLE_SIGNAL);
        daemon = if round % 4 == 1 && round < KILL_COUNT - 1 {
            // With no wait for readiness, the next kill can occur during recovery.
            let mut command = lab.build_command("daemon --rack rack.toml --data data");
            ChildGuard(command.stderr(Stdio::null()).spawn().unwrap())
        } else {
            lab.spawn_daemon()
        };
    }

    for chamber in 1..=LONG_SESSION_COUNT {
        wait_for_state(&lab, chamber, "running");
    }
    wait_for_next_pellet(&lab, 1);
    for chamber in 1..=LONG_SESSION_COUNT {
        lab.run_ok(&format!("stop {chamber}"));
    }
    check_sessions(&lab, &sessions, &power_cut_counts);
}

fn start_all_sessions(lab: &TestLab) -> Vec<PathBuf> {
    let mut sessions = Vec::new();
    for chamber in 1..=CHAMBER_COUNT {
        let mut options = String::new();
        if chamber > LONG_SESSION_COUNT {
            options = format!("--set length={}s", (chamber - LONG_SESSION_COUNT) * 4);
        }
        sessions.push(start_fr_3(lab, chamber, &options));
    }
    sessions
}

fn power_cycle_board(lab: &TestLab, chamber: usize, board: &mut ChildGuard) {
    // As with a real port, no link remains that could resolve to another terminal.
    fs::remove_file(lab.resolve_path(format!("port{chamber}"))).ok();
    board.send_signal(Signal::KILL);
    *board = spawn_scripted_board(lab, chamber);
}

/// Checks each chamber's log and summary, and prints the totals.
fn check_sessions(lab: &TestLab, sessions: &[PathBuf], power_cut_counts: &[usize]) {
    let mut edge_count = 0;
    let mut pellet_count = 0;
    let mut gap_count = 0;
    let mut unknown_s = 0.0;
    for (chamber, session) in (1..).zip(sessions) {
        wait_until("fits.json", || fs::metadata(session.join("fits.json")).ok());
        edge_count += assert_log_matches_script(lab, chamber, session);
        let summary = read_json(session.join("summary.json"));
        let expected_ending = if chamber <= LONG_SESSION_COUNT {
            "stopped"
        } else {
            "time"
        };
        assert_eq!(summary["ending"], expected_ending);

        let mut unknown_spans_s: Vec<f64> = Vec::new();
        for (_, name, value) in read_event_rows(session, "unknown") {
            if name.is_empty() {
                unknown_spans_s.push(value.parse().unwrap());
            }
        }
        let power_cut_count = power_cut_counts[chamber - 1];
        assert!(
            (power_cut_count.min(1)..=power_cut_count).contains(&unknown_spans_s.len()),
            "only a power cut leaves an unknown span: chamber {chamber} has {unknown_spans_s:?}"
        );

        pellet_count += summary["pellets"].as_u64().unwrap();
        gap_count += summary["gaps"].as_array().unwrap().len();
        unknown_s += unknown_spans_s.iter().sum::<f64>();
    }
    let power_cut_count: usize = power_cut_counts.iter().sum();
    println!(
        "{KILL_COUNT} kills, {KILL_COUNT} cable pulls, {power_cut_count} power cuts: \
         {edge_count} edges, {pellet_count} pellets, {gap_count} gaps, {unknown_s:.1} s unknown"
    );
}
