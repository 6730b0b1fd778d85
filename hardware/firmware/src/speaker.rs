//! Feeds the amplifier by DMA from a ring buffer of samples, which the main loop fills in advance.
//!
//! The samples and the timer run from one crystal, so each sample's time can be computed. A sound
//! therefore follows its line by exactly [`LATENCY_US`], if the main loop is late by less than that.

use crate::{pio, timer};
use core::cell::RefCell;
use cortex_m::interrupt::{self, Mutex};
use heapless::Deque;
use operant_board::MAX_SOUNDS;
use operant_board::sound::{Mixer, Sound};
use rp2040_hal::pac;

const LATENCY_US: u32 = 2000;
/// The sample period of 10.24 µs, in hundredths of a microsecond.
const SAMPLE_PERIOD_HUNDREDTHS: u32 = 1024;
const BUFFER_LENGTH: usize = 512;
/// Multiplying a 16-bit sample by this copies it to both channels.
const BOTH_CHANNELS: u32 = 0x1_0001;

/// DMA wraps an address at a power of two, so the buffer is aligned to its size.
#[repr(align(2048))]
struct SampleBuffer([u32; BUFFER_LENGTH]);
static mut SAMPLES: SampleBuffer = SampleBuffer([0; BUFFER_LENGTH]);

/// A change of the sound lines.
struct SoundChange {
    /// The low word of the time of the change.
    time: u32,
    on_mask: u8,
}

static CHANGES: Mutex<RefCell<Deque<SoundChange, 16>>> = Mutex::new(RefCell::new(Deque::new()));

/// Records that the sounds in `on_mask` are on from this moment. Interrupts must be disabled.
pub fn queue_sound_change(on_mask: u8) {
    interrupt::free(|section| {
        let mut changes = CHANGES.borrow(section).borrow_mut();
        // The latest levels must never be the ones that are lost.
        if changes.is_full() {
            changes.pop_back();
        }
        changes
            .push_back(SoundChange {
                time: timer::read_low_word(),
                on_mask,
            })
            .ok();
    });
}

/// Removes and returns the oldest change, unless it is later than `time`.
fn pop_change_due_by(time: u32) -> Option<SoundChange> {
    interrupt::free(|section| {
        let mut changes = CHANGES.borrow(section).borrow_mut();
        changes.pop_front_if(|change| timer::micros_between(change.time, time) >= 0)
    })
}

/// A low word of the timer, with a fraction in hundredths of a microsecond.
#[derive(Default)]
struct FractionalTimestamp {
    micros: u32,
    hundredths: u32,
}

impl FractionalTimestamp {
    /// Adds one sample period, without a division at run time.
    fn advance_one_sample(&mut self) {
        let hundredths = self.hundredths + SAMPLE_PERIOD_HUNDREDTHS % 100;
        let carry = u32::from(hundredths >= 100);
        self.micros = self
            .micros
            .wrapping_add(SAMPLE_PERIOD_HUNDREDTHS / 100 + carry);
        self.hundredths = hundredths - 100 * carry;
    }
}

/// The writer of the sample buffer.
#[derive(Default)]
pub struct Speaker {
    mixer: Mixer,
    /// A bit for each sound whose line was on at `next_sample_time`.
    on_mask: u8,
    is_playing: bool,
    write_index: usize,
    /// The time whose line levels the next sample reflects. It plays [`LATENCY_US`] later.
    next_sample_time: FractionalTimestamp,
}

impl Speaker {
    /// Loads a new session's `sounds`, and starts playback for the first session that has any.
    pub fn load_sounds(&mut self, sounds: &[Option<Sound>; MAX_SOUNDS]) {
        self.mixer = Mixer::new(sounds);
        if self.is_playing || sounds.iter().all(Option::is_none) {
            return;
        }
        start_dma();
        interrupt::free(|_| {
            pio::enable_machine(pio::AUDIO_MACHINE);
            self.is_playing = true;
            self.next_sample_time = FractionalTimestamp {
                micros: timer::read_low_word().wrapping_sub(LATENCY_US),
                hundredths: 0,
            };
        });
    }

    /// Writes the samples up to the current time, applying each queued change at its own time.
    pub fn fill_buffer(&mut self) {
        let now = timer::read_low_word();
        while let Some(change) = pop_change_due_by(now) {
            self.write_samples_until(change.time);
            self.on_mask = change.on_mask;
        }
        self.write_samples_until(now);
    }

    fn write_samples_until(&mut self, time: u32) {
        while self.is_playing && timer::micros_between(self.next_sample_time.micros, time) > 0 {
            let sample = u32::from(self.mixer.next_sample(self.on_mask) as u16) * BOTH_CHANNELS;
            // SAFETY: only this function writes to the buffer, and the index is within it.
            unsafe { (&raw mut SAMPLES.0[self.write_index]).write_volatile(sample) };
            self.write_index = (self.write_index + 1) % BUFFER_LENGTH;
            self.next_sample_time.advance_one_sample();
        }
    }
}

/// Starts copying the buffer to the PIO. Channels 0 and 1 trigger each other, so it never stops.
fn start_dma() {
    // SAFETY: nothing else uses DMA.
    let dma = unsafe { &*pac::DMA::ptr() };
    let fifo = pio::registers().txf(pio::AUDIO_MACHINE);
    for index in [1, 0] {
        let channel = dma.ch(index);
        channel
            .ch_read_addr()
            .write(|w| unsafe { w.bits(&raw const SAMPLES as u32) });
        channel
            .ch_write_addr()
            .write(|w| unsafe { w.bits(fifo.as_ptr() as u32) });
        channel
            .ch_trans_count()
            .write(|w| unsafe { w.bits(BUFFER_LENGTH as u32) });
        channel.ch_al1_ctrl().write(|w| unsafe {
            w.en().set_bit();
            w.data_size().size_word();
            w.incr_read().set_bit();
            w.treq_sel().pio0_tx1();
            w.ring_size().bits(size_of::<SampleBuffer>().ilog2() as u8);
            w.chain_to().bits(1 - index as u8)
        });
    }
    dma.multi_chan_trigger().write(|w| unsafe { w.bits(1) });
}
