//! Timestamps input edges in the highest-priority interrupt, and queues them for the board.
//!
//! An input can chatter faster than the board can run to mute it. Once the queue is long, each
//! input that adds to it is throttled until the queue is empty, so the queue cannot overflow.

use crate::{pins, timer};
use core::cell::RefCell;
use cortex_m::interrupt::{self, Mutex};
use heapless::Deque;
use operant_board::{InputSet, MAX_INPUTS, Micros};

/// The length of the queue at which throttling starts.
const THROTTLE_THRESHOLD: usize = 72;

/// The edges that one interrupt found.
#[derive(Clone, Copy)]
pub struct EdgeSample {
    pub time: Micros,
    pub changed: InputSet,
    /// The inputs that were high after the edges.
    pub levels: InputSet,
}

struct EdgeQueue {
    samples: Deque<EdgeSample, { THROTTLE_THRESHOLD + MAX_INPUTS }>,
    /// The inputs whose edges the board needs.
    enabled: InputSet,
    /// The inputs whose interrupts are disabled until `samples` is empty.
    throttled: InputSet,
}

static QUEUE: Mutex<RefCell<EdgeQueue>> = Mutex::new(RefCell::new(EdgeQueue {
    samples: Deque::new(),
    enabled: InputSet::EMPTY,
    throttled: InputSet::EMPTY,
}));

/// Runs `operation` on the queue with interrupts disabled.
fn with_queue<T>(operation: impl FnOnce(&mut EdgeQueue) -> T) -> T {
    interrupt::free(|section| operation(&mut QUEUE.borrow(section).borrow_mut()))
}

/// Queues the edges that raised the GPIO interrupt, and raises the board's interrupt.
pub extern "C" fn handle_edge_interrupt() {
    // The time is read first. The levels are read last: an edge after that interrupts again.
    let sample = EdgeSample {
        time: timer::now(),
        changed: pins::take_changed_inputs(),
        levels: pins::read_inputs(),
    };
    if sample.changed.is_empty() {
        return;
    }
    with_queue(|queue| {
        queue.samples.push_back(sample).ok();
        if queue.samples.len() >= THROTTLE_THRESHOLD {
            queue.throttled = queue.throttled | sample.changed;
            pins::set_edge_interrupts(queue.enabled - queue.throttled);
        }
    });
    timer::raise_board_alarm();
}

/// Removes and returns the oldest sample. If there is none, it ends the throttling.
pub fn pop_sample() -> Option<EdgeSample> {
    with_queue(|queue| {
        if queue.samples.is_empty() {
            let throttled = core::mem::take(&mut queue.throttled);
            if !throttled.is_empty() {
                pins::set_edge_interrupts(queue.enabled);
            }
        }
        queue.samples.pop_front()
    })
}

pub fn has_queued_samples() -> bool {
    with_queue(|queue| !queue.samples.is_empty())
}

/// Captures the edges of the `enabled` inputs, and of no others.
pub fn set_enabled_lines(enabled: InputSet) {
    with_queue(|queue| {
        queue.enabled = enabled;
        pins::set_edge_interrupts(enabled - queue.throttled);
    });
}
