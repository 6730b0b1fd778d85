//! An emulated Pico, observed from outside: its pins, its USB port and the time.
//!
//! The chip runs in a Node.js child process, whose line protocol `js/main.js` documents. Emulated
//! time advances only in [`Pico::run_until`].

use anyhow::{Context, Result, bail, ensure};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

/// Emulated nanoseconds: a duration, or the time since power-on.
pub type Nanos = u64;
pub const US: Nanos = 1_000;
pub const MS: Nanos = 1_000_000;

// This pin map is independent of the firmware's, so that a mistake there is detected.
const BARE_INPUT_PINS: [u8; 8] = [16, 17, 18, 19, 20, 21, 22, 26];
/// On the PCB each input is on the pin of its index, and all but this one are inverted.
const TTL_INPUT: u8 = 16;
const USB_POWER_PIN: u8 = 24;
const FAN_JUMPER_PIN: u8 = 28;

/// Whether the Pico is mounted on Operant's PCB or is used alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BoardModel {
    Pcb,
    Bare,
}

impl BoardModel {
    pub fn input_count(self) -> u8 {
        match self {
            Self::Pcb => TTL_INPUT + 1,
            Self::Bare => BARE_INPUT_PINS.len() as u8,
        }
    }

    /// Returns a bit for each output that can be wired.
    pub fn output_mask(self) -> u32 {
        match self {
            Self::Pcb => 0x1_ffff,
            Self::Bare => 0xffff,
        }
    }

    fn get_input_pin(self, line: u8) -> u8 {
        match self {
            Self::Pcb => line,
            Self::Bare => BARE_INPUT_PINS[usize::from(line)],
        }
    }
}

/// A value, and the time at which it was observed.
#[derive(Clone, Copy)]
pub struct Timed<T> {
    pub time: Nanos,
    pub value: T,
}

/// A running emulator, with everything that has been observed at its pins.
pub struct Pico {
    pub model: BoardModel,
    pub now: Nanos,
    /// Each change of the chamber's power.
    pub power_changes: Vec<Timed<bool>>,
    /// The mask of the outputs at power-on and after each change, numbered as in `OutputSet`.
    pub output_changes: Vec<Timed<u32>>,
    /// What the amplifier has played since the `record` command.
    pub audio_samples: Vec<Timed<i16>>,
    /// The USB product name and serial number.
    pub usb_strings: Vec<String>,
    pub is_in_boot_rom: bool,
    /// Whether the hardware watchdog has fired.
    pub has_reset: bool,
    /// Whether the board pulls D+ up, which tells the PC that it is present.
    pub is_attached: bool,
    process: Child,
    stdin: BufWriter<ChildStdin>,
    stdout: BufReader<ChildStdout>,
}

impl Pico {
    /// Starts an emulator with the UF2 file at `image_path`. Fails if `node` cannot be run.
    pub fn power_on(image_path: &Path, model: BoardModel) -> Result<Self> {
        let mut process = Command::new("node")
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/js/main.js"))
            .arg(image_path)
            .arg(format!("{model:?}").to_lowercase())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot run `node`")?;
        let stdin = process.stdin.take().context("`node` has no stdin pipe")?;
        let stdout = process.stdout.take().context("`node` has no stdout pipe")?;
        let mut pico = Self {
            model,
            now: 0,
            power_changes: Vec::new(),
            output_changes: vec![Timed { time: 0, value: 0 }],
            audio_samples: Vec::new(),
            usb_strings: Vec::new(),
            is_in_boot_rom: false,
            has_reset: false,
            is_attached: false,
            process,
            stdin: BufWriter::new(stdin),
            stdout: BufReader::new(stdout),
        };
        if model == BoardModel::Pcb {
            pico.schedule_switch(0, TTL_INPUT, false)?;
        }
        Ok(pico)
    }

    /// Sends the emulator one of the commands that `js/main.js` lists.
    pub fn write_command(&mut self, command: &str) -> Result<()> {
        Ok(writeln!(self.stdin, "{command}")?)
    }

    fn schedule_pin(&mut self, time: Nanos, pin: u8, is_high: bool) -> Result<()> {
        Ok(writeln!(
            self.stdin,
            "pin {time} {pin} {}",
            u8::from(is_high)
        )?)
    }

    /// Grounds the fan jumper's pin from power-on.
    pub fn connect_fan_jumper(&mut self) -> Result<()> {
        self.schedule_pin(0, FAN_JUMPER_PIN, false)
    }

    pub fn set_usb_power(&mut self, is_on: bool) -> Result<()> {
        self.schedule_pin(self.now, USB_POWER_PIN, is_on)
    }

    /// Connects output 1 to input 1.
    pub fn connect_loopback(&mut self) -> Result<()> {
        self.write_command(&format!("wire 0 {}", self.model.get_input_pin(0)))
    }

    /// Closes or opens, at `time`, a switch from the input `line` to ground.
    pub fn schedule_switch(&mut self, time: Nanos, line: u8, is_closed: bool) -> Result<()> {
        let is_inverted = self.model == BoardModel::Pcb && line != TTL_INPUT;
        self.schedule_pin(
            time,
            self.model.get_input_pin(line),
            is_closed == is_inverted,
        )
    }

    pub fn send_usb(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(writeln!(self.stdin, "send {}", hex::encode(bytes))?)
    }

    /// Raises an exception that the firmware does not expect.
    pub fn inject_fault(&mut self) -> Result<()> {
        self.write_command("fault")
    }

    pub fn has_chamber_power(&self) -> bool {
        self.power_changes.last().is_some_and(|change| change.value)
    }

    /// Returns the mask of the outputs that are on.
    pub fn output_levels(&self) -> u32 {
        self.output_changes.last().map_or(0, |change| change.value)
    }

    pub fn last_output_change_time(&self) -> Nanos {
        self.output_changes.last().map_or(0, |change| change.time)
    }

    /// Returns the times at which the output `line` changed, alternately on and off.
    pub fn find_output_edges(&self, line: u8) -> Vec<Nanos> {
        let mut times = Vec::new();
        for [before, after] in self.output_changes.array_windows() {
            if (before.value ^ after.value) & (1 << line) != 0 {
                times.push(after.time);
            }
        }
        times
    }

    /// Runs until `deadline` or until the board sends bytes over USB, and returns those bytes.
    pub fn run_until(&mut self, deadline: Nanos) -> Result<Vec<u8>> {
        writeln!(self.stdin, "run {deadline}")?;
        self.stdin.flush()?;
        let mut bytes = Vec::new();
        loop {
            let mut line = String::new();
            ensure!(
                self.stdout.read_line(&mut line)? > 0,
                "the emulator stopped"
            );
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["lines", time, levels] => self.output_changes.push(Timed {
                    time: time.parse()?,
                    value: levels.parse()?,
                }),
                ["power", time, is_on] => self.power_changes.push(Timed {
                    time: time.parse()?,
                    value: is_on == "1",
                }),
                ["sample", time, value] => self.audio_samples.push(Timed {
                    time: time.parse()?,
                    value: value.parse()?,
                }),
                ["boot-rom"] => self.is_in_boot_rom = true,
                ["usb"] => {}
                ["usb", packet] => bytes.extend(hex::decode(packet)?),
                ["name", ref words @ ..] => self.usb_strings.push(words.join(" ")),
                ["reset"] => self.has_reset = true,
                ["at", time, pull_up] => {
                    self.now = time.parse()?;
                    self.is_attached = pull_up == "1";
                    return Ok(bytes);
                }
                _ => bail!("the emulator printed the unknown line {line:?}"),
            }
        }
    }
}

impl Drop for Pico {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}
