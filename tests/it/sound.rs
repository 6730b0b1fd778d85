//! Checks sounds in protocols, board capabilities, and the alarm for a board's clock rate.

use crate::lab::{TestLab, read_event_rows};
use crate::support::responder::Responder;
use crate::support::rig::VirtualRig;
use crate::support::{MICROS_PER_MS, MICROS_PER_SECOND, SessionFixture};
use operant_board::sound::{Sound, Waveform};
use operant_board::{BoardIdentity, Capabilities, Command, CommandKind, Micros, frame};
use operant_session::runtime::link::BoardLink;

const PROTOCOL: &str = "ends.after = '1 s'
    params = { pitch = 8000, cue = 'high' }
    [sounds]
    high = { tone = 'pitch', level = '-6.0206 dB' }
    hiss = { noise = true, level = '−20 dB', ramp = '10 ms' }
    [states.a]
    hold = 'cue'
    when = { after = '0.3 s', deliver.hiss = { count = 1, pulse = '0.2 s' }, goto = 'b' }
    [states.b]";

fn create_fixture(protocol: &str) -> SessionFixture {
    let mut fixture = SessionFixture::new("concurrent_vi", &[], 1);
    fixture.program_source.protocol.text = protocol.into();
    fixture
}

/// Returns a rig that runs `protocol` with no responses, on a speaker whose maximum is 90 dB.
fn create_rig(protocol: &str) -> VirtualRig<Responder> {
    let mut fixture = create_fixture(protocol);
    fixture.program_source.wiring.text += "[speaker]\nloudest_db = 90";
    VirtualRig::new(&fixture, MICROS_PER_MS, Responder::from_presses(&[]))
}

/// Runs `rig` until an `OpenStream` command is in flight, and returns its sounds.
fn run_until_sounds_are_sent(rig: &mut VirtualRig<Responder>) -> Vec<Option<Sound>> {
    loop {
        rig.run_next_event();
        for (_, chunk) in &rig.to_board.in_flight_chunks {
            let mut decoder = frame::Decoder::default();
            let mut bytes = &chunk[..];
            while let Some(result) = decoder.decode_next::<Command>(&mut bytes) {
                if let Ok(command) = result
                    && let CommandKind::OpenStream { config, .. } = command.kind
                {
                    return config.sounds.to_vec();
                }
            }
        }
    }
}

#[test]
fn the_board_receives_each_sound_with_its_level_relative_to_the_speaker_maximum() {
    let mut rig = create_rig(&PROTOCOL.replace("−20 dB", "70 dB"));

    let sounds = run_until_sounds_are_sent(&mut rig);

    // 70 dB is 20 dB below the maximum, which is an amplitude of 0.1.
    let expected = [
        Some(Sound::new(Waveform::Tone, 8000.0, 0.499_999_99, 0.005)),
        Some(Sound::new(Waveform::Noise, 0.0, 0.1, 0.01)),
        None,
    ];
    assert_eq!(sounds[..3], expected);
}

#[test]
fn a_sound_is_logged_as_an_output_and_an_invalid_sound_is_rejected() {
    let lab = TestLab::new(1, "");
    lab.write_file("tones.toml", PROTOCOL);

    lab.run_ok("simulate tones.toml --subject A --data data");

    let sessions = operant_lab::find_sessions(&lab.resolve_path("data")).unwrap();
    let edges: Vec<_> = read_event_rows(&sessions[0].0, "output")
        .iter()
        .map(|(time_s, name, level)| format!("{time_s:.1} {name} {level}"))
        .collect();
    assert_eq!(
        edges,
        ["0.0 high 1", "0.3 high 0", "0.3 hiss 1", "0.5 hiss 0"]
    );
    lab.run_ok("verify data");

    for (original, replacement, expected_error) in [
        ("8000", "80000", "not from 20 to 40000 Hz"),
        ("−20 dB", "70 dB", "needs the speaker's own level"),
        ("−20 dB", "-70 dB", "not from -60 to 0 dB"),
        (
            "noise = true",
            "noise = true, tone = '1 kHz'",
            "one of a tone, clicks or noise",
        ),
        (
            "hiss = { noise",
            "feeder = { noise",
            "already names a device",
        ),
    ] {
        lab.write_file("tones.toml", &PROTOCOL.replace(original, replacement));
        lab.assert_fails_with("check tones.toml", expected_error);
    }
}

#[test]
fn a_sound_cannot_change_during_a_session_and_can_be_played_for_calibration() {
    let lab = TestLab::new(1, "");
    lab.write_file("tones.toml", &PROTOCOL.replace("'1 s'", "'1 h'"));
    let _board = lab.spawn_virtual_board(1, "");
    let _daemon = lab.spawn_daemon();
    let session = lab.start_session("1 --subject A --protocol tones.toml");

    lab.assert_fails_with("set 1 pitch=4000", "changes a sound");
    lab.run_ok("set 1 cue=hiss");
    lab.run_ok("stop 1");
    lab.run_ok(&format!("verify {}", session.display()));

    lab.assert_fails_with("test 1 --sound loud", "such as 8kHz");
    let directory = lab.run_json("test 1 --sound 8kHz --wait 1")["folder"].take();
    lab.wait_for_chamber_status(1, "the sound test to be sealed", |status| {
        status["last"]["folder"] == directory && status["last"]["sealed"] == true
    });
    let outputs = read_event_rows(directory.as_str().unwrap().as_ref(), "output");
    assert_eq!(outputs.len(), 2);
}

/// Returns the error, if any, from running `protocol` with `extra_device` on such a board.
fn find_incompatibility(
    extra_device: &str,
    protocol: &str,
    capabilities: Capabilities,
) -> Option<String> {
    let mut fixture = create_fixture(protocol);
    let wiring = &mut fixture.program_source.wiring.text;
    *wiring = wiring.replacen("[devices]", &format!("[devices]\n{extra_device}"), 1);
    let board = BoardIdentity {
        capabilities,
        ..BoardIdentity::default()
    };
    let config = fixture.compile_config();
    let error = config
        .program
        .wiring
        .ensure_board_compatible(&board)
        .err()?;
    Some(error.to_string())
}

#[test]
fn a_device_beyond_the_board_capabilities_is_rejected_by_name() {
    let small_board = Capabilities {
        input_count: 8,
        output_count: 16,
        has_speaker: false,
        has_cut_off: false,
    };
    let empty_protocol = "ends.after = '1 s'\n[states.a]";

    for (device, protocol, expected_error) in [
        (
            "beam = { input = 9 }",
            empty_protocol,
            "`beam` is on input 9, and this board has only 8",
        ),
        (
            "laser = { kind = 'ttl', output = 17 }",
            empty_protocol,
            "`laser` is on output 17",
        ),
        ("", PROTOCOL, "`high` is a sound"),
    ] {
        let error = find_incompatibility(device, protocol, small_board).unwrap();
        assert!(error.contains(expected_error), "{error}");
        assert_eq!(
            find_incompatibility(device, protocol, Capabilities::default()),
            None
        );
    }
    assert_eq!(
        find_incompatibility("beam = { input = 8 }", empty_protocol, small_board),
        None
    );
}

/// Runs 20 s of a session whose board clock is fast by `drift_ppm`, and returns its alarms' names.
fn list_alarms_with_clock_drift(drift_ppm: u64) -> Vec<String> {
    let mut rig = create_rig("ends.after = '30 s'\n[states.a]");
    let mut link = BoardLink::new(1);
    let driver = &mut rig.daemon.driver;
    for board_time in (0..20 * MICROS_PER_SECOND).step_by(10_000).map(Micros) {
        // Slowing the PC's clock is equivalent to speeding up the board's.
        let pc_time = board_time - Micros(board_time.0 * drift_ppm / 1_000_000);
        while rig.board.chamber.advance_one_event(board_time) {}
        driver.poll(&mut link, pc_time);
        driver.take_log_chunk(pc_time);
        driver.handle_sync_result(Ok(1 << 30), &mut link);

        rig.board
            .receive_commands(&std::mem::take(&mut link.outgoing_bytes), board_time);
        let mut response = Vec::new();
        rig.board.transmit_messages(&mut response, usize::MAX);
        let mut bytes = &response[..];
        while let Some(message) = link.receive_message(&mut bytes, pc_time) {
            driver.handle_message(message, &mut link, pc_time);
        }
    }
    let alarms = driver.journal.summary_builder.alarms();
    alarms.iter().map(|alarm| alarm.name.clone()).collect()
}

#[test]
fn excessive_clock_drift_raises_an_alarm() {
    assert_eq!(list_alarms_with_clock_drift(500), [""; 0]);
    assert_eq!(list_alarms_with_clock_drift(3000), ["clock_rate"]);
}
