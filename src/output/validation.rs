//! Refuses an output path that would overwrite the command's input or one of a lab's own files.

use anyhow::{Result, bail};
use clap::CommandFactory;
use operant_formats::platform::FileIdentity;
use operant_lab::Rack;
use operant_session::log::SessionDirectory;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Component, Path, PathBuf, absolute};

/// The ids of the arguments that name outputs. Every other path argument is an input.
const OUTPUT_ARGUMENT_IDS: [&str; 2] = ["out", "diagram"];
const RECORD_FILE_NAMES: [&str; 3] = ["records.jsonl", "joined.jsonl", "chambers.jsonl"];
/// The subdirectories of a lab whose existing files are never replaced.
const DEFINITION_DIRECTORIES: [&str; 3] =
    [operant_lab::STUDIES_DIRECTORY_NAME, "protocols", "wirings"];
/// The number of directory levels that are searched, which bounds a cycle of links.
const MAX_SEARCH_DEPTH: usize = 4;
/// The length of the longest chain of symbolic links that is followed, as on Linux.
const MAX_LINK_COUNT: usize = 40;

/// Checks that the current command may create or replace the file `path`, and writes nothing.
///
/// Fails if `path`, directly or through links, is a record file, is in a session's directory, is not
/// a regular file, is named by an input argument, or is a rack, study, protocol or wiring of a lab.
pub(crate) fn validate_output_path(path: &Path) -> Result<()> {
    let name = path.display();
    let target = resolve_path(path)?;
    ensure_no_record_file_name(path, path)?;
    ensure_no_record_file_name(path, &target)?;
    if path.with_file_name(SessionDirectory::HEADER_FILE).exists()
        || target
            .with_file_name(SessionDirectory::HEADER_FILE)
            .exists()
    {
        bail!("{name} is inside a session's directory, which is never written to");
    }

    let Some(identity) = FileIdentity::read(&target) else {
        return Ok(());
    };
    if !target.is_file() {
        bail!("{name} is not a file; name one");
    }
    let input_paths = list_input_paths()?;
    for input_path in &input_paths {
        if is_same_file(input_path, &identity) {
            bail!(
                "{name} would overwrite this command's input {}; choose another output path",
                input_path.display()
            );
        }
    }

    if is_rack_file(&target) {
        bail!("{name} would overwrite a rack file; choose another output path");
    }
    let mut related_paths = input_paths;
    related_paths.extend([PathBuf::from("."), path.to_owned()]);
    for lab_directory in find_lab_directories(&related_paths)? {
        if let Some(lab_file) = find_lab_file(&lab_directory, &identity) {
            bail!(
                "{name} would overwrite the lab's file {}; choose another output path",
                lab_file.display()
            );
        }
    }
    Ok(())
}

/// Fails if any component of `target`, which `path` resolves to, has the name of a record file.
///
/// Letter case is ignored, as it is by some file systems.
pub(super) fn ensure_no_record_file_name(path: &Path, target: &Path) -> Result<()> {
    for component in target {
        for file_name in RECORD_FILE_NAMES {
            if component.eq_ignore_ascii_case(file_name) {
                bail!(
                    "cannot write {}: the name {file_name} is reserved for a lab's records; choose another output path",
                    path.display()
                );
            }
        }
    }
    Ok(())
}

/// Returns the absolute form of `path` without links or `..`, even if the file does not exist.
fn resolve_path(path: &Path) -> Result<PathBuf> {
    let mut resolved = resolve_existing_components(path)?;
    // Only a link whose target does not exist can remain.
    for _ in 0..MAX_LINK_COUNT {
        let Ok(link_target) = fs::read_link(&resolved) else {
            break;
        };
        resolved.pop();
        resolved = resolve_existing_components(&resolved.join(link_target))?;
    }
    Ok(resolved)
}

/// Canonicalises each prefix of `path` that exists, and keeps the other components as they are.
fn resolve_existing_components(path: &Path) -> Result<PathBuf> {
    let mut resolved = PathBuf::new();
    for component in absolute(path)?.components() {
        match component {
            Component::ParentDir => {
                resolved.pop();
            }
            Component::Normal(name) => {
                resolved.push(name);
                if let Ok(canonical) = resolved.canonicalize() {
                    resolved = canonical;
                }
            }
            _ => resolved.push(component),
        }
    }
    Ok(resolved)
}

/// Returns the values of the current command's path arguments, except its outputs.
///
/// They are taken from the parser, so that a command cannot omit one from the check.
fn list_input_paths() -> Result<Vec<PathBuf>> {
    let top_level_matches = crate::Cli::command().try_get_matches()?;
    let mut matches = &top_level_matches;
    let mut paths = Vec::new();
    loop {
        for id in matches.ids() {
            if !OUTPUT_ARGUMENT_IDS.contains(&id.as_str())
                && let Ok(Some(values)) = matches.try_get_many::<PathBuf>(id.as_str())
            {
                paths.extend(values.cloned());
            }
        }
        match matches.subcommand() {
            Some((_, subcommand_matches)) => matches = subcommand_matches,
            None => return Ok(paths),
        }
    }
}

/// Returns whether `path` is a valid rack file, which can have any name that ends in `.toml`.
fn is_rack_file(path: &Path) -> bool {
    path.extension() == Some("toml".as_ref()) && Rack::read_without_wirings(path).is_ok()
}

/// Returns the lab directories that contain any of `paths`, before or after links are resolved.
fn find_lab_directories(paths: &[PathBuf]) -> Result<BTreeSet<PathBuf>> {
    let mut lab_directories = BTreeSet::new();
    for path in paths {
        let absolute_path = absolute(path)?;
        let resolved_path = resolve_path(path)?;
        for directory in absolute_path.ancestors().chain(resolved_path.ancestors()) {
            if directory.join(operant_lab::RACK_FILE_NAME).is_file()
                || directory.join(operant_lab::DATA_DIRECTORY_NAME).is_dir()
            {
                lab_directories.insert(directory.to_owned());
            }
        }
    }
    Ok(lab_directories)
}

/// Returns the rack, study, protocol or wiring file in `lab_directory` that has `identity`.
fn find_lab_file(lab_directory: &Path, identity: &FileIdentity) -> Option<PathBuf> {
    let rack_path = lab_directory.join(operant_lab::RACK_FILE_NAME);
    if is_same_file(&rack_path, identity) {
        return Some(rack_path);
    }
    for directory_name in DEFINITION_DIRECTORIES {
        let directory = lab_directory.join(directory_name);
        if let Some(path) = find_file(&directory, identity, MAX_SEARCH_DEPTH) {
            return Some(path);
        }
    }
    None
}

/// Searches `depth` levels of `directory` for the file that has `identity`, following links.
fn find_file(directory: &Path, identity: &FileIdentity, depth: usize) -> Option<PathBuf> {
    for entry in fs::read_dir(directory).ok()?.flatten() {
        let path = entry.path();
        if is_same_file(&path, identity) {
            return Some(path);
        }
        if depth > 1
            && let Some(nested_path) = find_file(&path, identity, depth - 1)
        {
            return Some(nested_path);
        }
    }
    None
}

fn is_same_file(path: &Path, identity: &FileIdentity) -> bool {
    FileIdentity::read(path).as_ref() == Some(identity)
}
