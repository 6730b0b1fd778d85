//! `operant init`, which creates a lab directory. It never replaces a file that has content.

use super::output::{OutputFormat, create_output_directory, print_result};
use anyhow::Result;
use include_dir::{Dir, include_dir};
use operant_formats::durable::{Durability, write_atomically};
use operant_lab::{DATA_DIRECTORY_NAME, RACK_FILE_NAME, STUDIES_DIRECTORY_NAME};
use operant_protocol::library::{BUILTIN_PROTOCOLS, BUILTIN_WIRINGS, DEFAULT_WIRING};
use serde::Serialize;
use std::path::{Path, PathBuf};

/// The lab directory that systemd/operant.service uses.
pub(crate) const SERVICE_LAB_DIRECTORY: &str = "/var/lib/operant";
/// The permissions of a new file, before the umask is applied.
const FILE_MODE: u32 = 0o666;

static SCHEMAS: Dir = include_dir!("$CARGO_MANIFEST_DIR/schemas");

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The lab folder. Files that are there already are kept
    #[arg(value_name = "DIR")]
    lab_directory: PathBuf,
    /// Make this many chambers on virtual boards, instead of one for each board plugged in
    #[arg(long = "virtual", value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    virtual_board_count: Option<u16>,
}

/// Writes files in a lab directory, and records their paths relative to it.
#[derive(Serialize)]
struct LabWriter {
    #[serde(rename = "folder")]
    directory: PathBuf,
    #[serde(rename = "written")]
    written_paths: Vec<PathBuf>,
    #[serde(rename = "kept")]
    kept_paths: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum WriteOutcome {
    Written,
    KeptExisting,
}

/// The command's result.
#[derive(Serialize)]
struct Output {
    #[serde(flatten)]
    files: LabWriter,
    #[serde(rename = "next")]
    next_steps: Vec<String>,
}

/// Writes each of the lab's files that is missing, and prints the steps to take next.
pub(crate) fn run(args: Args, format: OutputFormat) -> Result<()> {
    let address_lines = match args.virtual_board_count {
        Some(count) => (1..=count)
            .map(|number| format!("port = \"box{number}\""))
            .collect(),
        None => list_board_address_lines(),
    };
    let mut writer = LabWriter::create(&args.lab_directory)?;
    for name in [STUDIES_DIRECTORY_NAME, DATA_DIRECTORY_NAME] {
        create_output_directory(&writer.directory.join(name))?;
    }
    writer.extract_directory(Path::new("protocols"), &BUILTIN_PROTOCOLS)?;
    writer.extract_directory(Path::new("wirings"), &BUILTIN_WIRINGS)?;
    writer.extract_directory(Path::new("schemas"), &SCHEMAS)?;
    let rack_outcome = writer.write_if_missing(
        RACK_FILE_NAME.into(),
        format_rack_file(&address_lines).as_bytes(),
    )?;

    let mut next_steps = vec![format!("Go to {}.", writer.directory.display())];
    if cfg!(target_os = "linux") {
        next_steps.push(describe_board_step(
            &args,
            rack_outcome,
            address_lines.len(),
        ));
        next_steps.push(describe_daemon_step(&writer.directory));
        next_steps.push(
            "Try a session: `operant start 1 --subject test --protocol lever_training_fr1`, then \
             `operant status`."
                .into(),
        );
    }
    next_steps.push(
        "Put a study in studies/; those in protocols/studies/ are examples to copy. \
         `operant check .` finds any mistakes."
            .into(),
    );
    let output = Output {
        files: writer,
        next_steps,
    };
    print_result(format, &output, format_output)
}

/// Returns the rack file's address line for each board that is plugged in.
fn list_board_address_lines() -> Vec<String> {
    cfg_select! {
        target_os = "linux" => {
            let boards = operant_daemon::serial::discovery::list_boards();
            boards.iter().map(|board| format!("board = \"{}\"", board.id)).collect()
        }
        _ => Vec::new(),
    }
}

/// Returns the text of a rack file that has a numbered chamber for each of `address_lines`.
fn format_rack_file(address_lines: &[String]) -> String {
    let mut sections = Vec::new();
    for (number, address_line) in (1..).zip(address_lines) {
        sections.push(format!(
            "[chambers.{number}]\nwiring = \"{DEFAULT_WIRING}\"\n{address_line}\n"
        ));
    }
    if sections.is_empty() {
        sections.push("[chambers]\n".to_owned());
    }
    format!(
        include_str!("init_rack.txt"),
        chambers = sections.join("\n")
    )
}

/// Returns the instruction for matching the rack file's chambers to boards.
fn describe_board_step(args: &Args, rack_outcome: WriteOutcome, board_count: usize) -> String {
    if rack_outcome == WriteOutcome::KeptExisting {
        format!("Your {RACK_FILE_NAME} is unchanged. `operant boards` lists boards to add to it.")
    } else if args.virtual_board_count.is_some() {
        "Run each board, as in `operant virtual-board --link box1 &`.".into()
    } else if board_count == 0 {
        format!(
            "No board is plugged in. Add each one that `operant boards` lists to {RACK_FILE_NAME}."
        )
    } else {
        format!(
            "Make the chambers' numbers in {RACK_FILE_NAME} match their doors: unplug a board, and \
             `operant boards` shows which id has gone."
        )
    }
}

/// Returns the instruction for starting a daemon on `lab_directory`.
fn describe_daemon_step(lab_directory: &Path) -> String {
    let command = if lab_directory == Path::new(SERVICE_LAB_DIRECTORY) {
        "sudo systemctl enable --now operant"
    } else {
        "operant daemon &"
    };
    format!("Start the daemon: `{command}`. `operant doctor` then checks the PC.")
}

fn format_output(output: &Output) -> String {
    let mut text = format!(
        "Files written: {}. Already there, and kept: {}.\n\nNext:\n",
        output.files.written_paths.len(),
        output.files.kept_paths.len()
    );
    for (number, step) in (1..).zip(&output.next_steps) {
        text += &format!("  {number}. {step}\n");
    }
    text
}

impl LabWriter {
    /// Creates `directory` if it is missing, and returns a writer for it.
    fn create(directory: &Path) -> Result<Self> {
        create_output_directory(directory)?;
        Ok(Self {
            directory: directory.canonicalize()?,
            written_paths: Vec::new(),
            kept_paths: Vec::new(),
        })
    }

    /// Writes the missing files of `embedded`, recursively, under the lab's `subdirectory`.
    fn extract_directory(&mut self, subdirectory: &Path, embedded: &Dir) -> Result<()> {
        create_output_directory(&self.directory.join(subdirectory).join(embedded.path()))?;
        for file in embedded.files() {
            self.write_if_missing(subdirectory.join(file.path()), file.contents())?;
        }
        for nested in embedded.dirs() {
            self.extract_directory(subdirectory, nested)?;
        }
        Ok(())
    }

    /// Writes `contents` to `relative_path`, unless a file that is not empty is there.
    ///
    /// The write is atomic, because a second run would keep a partial file.
    fn write_if_missing(
        &mut self,
        relative_path: PathBuf,
        contents: &[u8],
    ) -> Result<WriteOutcome> {
        let path = self.directory.join(&relative_path);
        // A power cut during a copy can leave an empty file.
        if let Ok(metadata) = path.symlink_metadata()
            && metadata.len() > 0
        {
            self.kept_paths.push(relative_path);
            return Ok(WriteOutcome::KeptExisting);
        }
        write_atomically(&path, contents, FILE_MODE, Durability::Synced)?;
        self.written_paths.push(relative_path);
        Ok(WriteOutcome::Written)
    }
}
