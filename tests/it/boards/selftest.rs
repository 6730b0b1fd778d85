//! Checks `selftest`, and that neither it nor `flash` erases a session from a board.

use super::mock_port::MockPort;
use super::{BOARD_ID, read_times_us};
use crate::lab::{ChildGuard, TestLab, wait_until};
use operant_board::{BoardId, CommandKind, InputSet, Micros, OutputSet, frame};
use operant_daemon::virtual_board::{SpeedFactor, VirtualBoard};
use operant_sim::{InputEdge, InputSource, LoopbackJumper};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, io::Write, process::Stdio, thread};

#[test]
fn selftest_times_both_paths_through_a_jumper_and_fails_without_one() {
    let lab = TestLab::new(0, "");
    let _boards = [
        lab.spawn_virtual_board(1, "--id a1 --jumper"),
        lab.spawn_virtual_board(2, "--animal vigour=0.001"),
    ];

    for board in [BOARD_ID, "port1"] {
        let result = lab.run_json(&format!("selftest {board} --rounds 20"));

        let table_count = result["table"]["count"].as_u64().unwrap();
        let pc_count = result["pc"]["count"].as_u64().unwrap();
        assert_eq!(table_count + pc_count, 40);
        assert_eq!(result["stamp"]["count"], 80);
        assert!(pc_count >= 20);
        assert!(result["pc"]["median_us"].as_u64().unwrap() > 0);
        // A virtual board's own processing takes no time.
        assert_eq!(result["table"]["worst_us"], 0);
        assert_eq!(result["pulse_error"]["worst_us"], 0);
    }
    lab.assert_fails_with("selftest port2", "there is no jumper");
}

/// A jumper that disconnects after some edges, after which the pull-up holds the input active.
struct DisconnectingJumper {
    jumper: LoopbackJumper,
    edges_until_disconnect: u32,
}

impl DisconnectingJumper {
    fn get_pull_up_mask(&self) -> u32 {
        u32::from(self.edges_until_disconnect == 0)
    }
}

impl InputSource for DisconnectingJumper {
    fn start_stream(&mut self, time: Micros) -> InputSet {
        self.jumper.start_stream(time) | self.get_pull_up_mask()
    }

    fn handle_outputs(&mut self, levels: OutputSet, time: Micros) {
        let levels = levels | self.get_pull_up_mask();
        self.jumper.handle_outputs(levels, time);
    }

    fn next_action_time(&self) -> Micros {
        self.jumper.next_action_time()
    }

    fn perform_next_action(&mut self) -> Option<InputEdge> {
        self.edges_until_disconnect = self.edges_until_disconnect.saturating_sub(1);
        self.jumper.perform_next_action()
    }
}

#[test]
fn selftest_distinguishes_a_missing_jumper_from_a_loose_one() {
    for (remaining_edge_count, expected_error) in [(0, "there is no jumper"), (9, "in round 3")] {
        let lab = TestLab::new(0, "");
        let board = VirtualBoard::open(&lab.resolve_path("port"), BoardId(1)).unwrap();
        let jumper = DisconnectingJumper {
            jumper: LoopbackJumper::default(),
            edges_until_disconnect: remaining_edge_count,
        };
        let should_stop = Arc::new(AtomicBool::new(false));
        let stop_flag = should_stop.clone();
        thread::spawn(move || board.run(jumper, Default::default(), SpeedFactor(1.0), &stop_flag));

        lab.assert_fails_with("selftest port", expected_error);

        should_stop.store(true, Ordering::Relaxed);
    }
}

#[test]
fn selftest_drives_no_output_until_the_user_confirms_that_the_chamber_is_unplugged() {
    let lab = TestLab::new(0, "");
    let (_board, commands) = MockPort::spawn_ping_responder(&lab, frame::VERSION);

    lab.assert_fails_with("selftest", "unplug the chamber");
    assert_eq!(commands.try_recv().ok(), None);

    let mut command = lab.build_command("selftest");
    command.stdin(Stdio::piped()).stderr(Stdio::null());
    let mut process = ChildGuard(command.spawn().unwrap());
    let stdin = process.0.stdin.as_mut().unwrap();
    stdin.write_all(b"Y\n").unwrap();
    let first_command = wait_until("a command", || commands.try_recv().ok());
    assert!(matches!(first_command, CommandKind::OpenStream { .. }));
}

#[test]
fn selftest_does_not_erase_the_session_of_a_killed_daemon() {
    let lab = TestLab::new(1, "");
    let _board = lab.spawn_virtual_board(1, "--jumper");
    let daemon = lab.spawn_daemon();
    let session = lab.start_session("1 --subject A --protocol concurrent_vi");
    wait_until("the start", || {
        read_times_us(&session, "board", "began").pop()
    });

    drop(daemon);
    lab.assert_fails_with("selftest port1", "holds an unfinished session");

    let daemon = lab.spawn_daemon();
    lab.run_ok("stop 1");
    assert_eq!(read_times_us(&session, "board", "boot").len(), 1);
    drop(daemon);
    lab.run_ok("selftest port1 --rounds 2");
}

/// Returns a UF2 file of one block, which `flash` accepts as Operant's firmware.
fn build_firmware_image() -> Vec<u8> {
    const BLOCK_SIZE: usize = 512;
    let header: [u32; 8] = [
        0x0a32_4655, // First magic number
        0x9e5d_5157, // Second magic number
        0x2000,      // Flags: a family id is present
        0,           // Target address
        256,         // Payload size
        0,           // Block index
        1,           // Block count
        0xe48b_ff56, // Family id: RP2040
    ];
    let mut image = header.map(u32::to_le_bytes).concat();
    image.extend(b"Operant board");
    image.resize(BLOCK_SIZE, 0);
    image
}

#[test]
fn flash_rejects_a_board_that_is_in_use_or_holds_a_session() {
    let lab = TestLab::new(1, "");
    fs::write(lab.resolve_path("f.uf2"), build_firmware_image()).unwrap();
    let _board = lab.spawn_virtual_board(1, "");
    let daemon = lab.spawn_daemon();
    lab.start_session("1 --subject A --protocol concurrent_vi");
    let status = lab.wait_for_chamber_status(1, "the start", |status| {
        status["session"]["states"][0].is_string()
    });
    let flash_command = format!("flash {} --image f.uf2", status["board"].as_str().unwrap());

    lab.assert_fails_with(&flash_command, "let its sessions end");

    drop(daemon);
    lab.assert_fails_with(&flash_command, "holds an unfinished session");
    lab.assert_fails_with("flash 1234 --image rack.toml", "not a whole UF2 file");
}
