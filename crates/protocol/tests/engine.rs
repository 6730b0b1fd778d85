//! Tests of the engine without a board, on a fixed-interval schedule.

use operant_board::Micros;
use operant_formats::document::SourceFile;
use operant_protocol::engine::{
    Effects, EndReason, Engine, SessionConfig, SessionLimits, Stimulus,
};
use operant_protocol::{DeviceId, Wiring, compile_protocol, library};
use std::sync::Arc;

const FIXED_INTERVAL: &str = "ends.after = '1 min'
schedules.work = { response = 'left_lever', FI = '20 s' }
states.respond = { hold = ['left_lever'], when = { earned = 'work', deliver.feeder = 1 } }";

fn start_engine() -> Engine {
    let wiring = Wiring::parse(&library::resolve_wiring("two_lever", None).unwrap()).unwrap();
    let program =
        compile_protocol(&SourceFile::new("p.toml", FIXED_INTERVAL), &wiring, &[]).unwrap();
    let config = SessionConfig::new(program, Some(1), SessionLimits::default(), None).unwrap();
    let mut engine = Engine::new(Arc::new(config));
    engine.handle_stimulus(Micros::ZERO, Stimulus::Start, &mut Effects::default());
    engine
}

/// Presses and releases the left lever at `time`, and returns the number of deliveries.
fn press_lever(engine: &mut Engine, time: Micros) -> usize {
    let devices = &engine.config().program.wiring.devices;
    let index = devices
        .iter()
        .position(|device| device.name == "left_lever");
    let device = DeviceId(index.unwrap());
    let mut effects = Effects::default();
    for is_active in [true, false] {
        engine.handle_stimulus(
            time,
            Stimulus::InputEdge { device, is_active },
            &mut effects,
        );
    }
    effects.trains.len()
}

#[test]
fn an_interval_is_exact_to_the_microsecond() {
    let mut engine = start_engine();
    assert_eq!(press_lever(&mut engine, Micros(19_999_999)), 0);
    assert_eq!(press_lever(&mut engine, Micros(20_000_000)), 1);
    assert_eq!(press_lever(&mut engine, Micros(39_999_999)), 0);
    assert_eq!(press_lever(&mut engine, Micros(40_000_000)), 1);
}

#[test]
fn time_in_the_safe_state_does_not_count_toward_an_interval() {
    let mut engine = start_engine();
    engine.handle_stimulus(
        Micros::from_secs(5),
        Stimulus::Suspend,
        &mut Effects::default(),
    );
    engine.handle_stimulus(
        Micros::from_secs(15),
        Stimulus::Resume,
        &mut Effects::default(),
    );
    assert_eq!(press_lever(&mut engine, Micros::from_secs(29)), 0);
    assert_eq!(press_lever(&mut engine, Micros::from_secs(30)), 1);
}

#[test]
fn a_response_after_the_end_earns_nothing_even_if_no_timer_fired() {
    let mut engine = start_engine();
    assert_eq!(press_lever(&mut engine, Micros::from_secs(61)), 0);
    assert_eq!(engine.end_reason(), Some(EndReason::Time));
}
