//! Other programs' data formats, in and out.
//!
//! | Module | Reads | Writes |
//! |---|---|---|
//! | [`medpc`] | MED-PC data files, as sessions | MED-PC data files |
//! | [`tables`], [`events`] | | CSV tables of sessions, trials, days and events |
//! | [`subject_tables`] | | CSV tables of weights and care |
//! | [`nwb`] | | Neurodata Without Borders files |
//! | [`clock_alignment`] | Another recorder's sync pulses | Events on that recorder's clock |
//! | [`weight_sheet`] | A sheet of body weights | |

mod cells;
pub mod clock_alignment;
pub mod events;
pub mod medpc;
pub mod nwb;
pub mod redaction;
pub mod subject_tables;
pub mod tables;
pub mod weight_sheet;

use anyhow::Result;
use operant_lab::Session;
use rayon::prelude::*;
use std::io::Write;

/// Writes each session's part in order, holding only a few at once. Each comes with a count, and the
/// sum is returned.
fn write_each(
    sessions: &[Session],
    out: &mut dyn Write,
    part: impl Fn(&Session) -> Result<(Vec<u8>, usize)> + Sync,
) -> Result<usize> {
    let (mut total, mut made) = (0, Vec::<(Vec<u8>, usize)>::new());
    for few in sessions
        .chunks(8 * rayon::current_num_threads())
        .chain([&[][..]])
    {
        let mut next = Ok(Vec::new());
        // The last few are written while these are made.
        rayon::in_place_scope(|scope| {
            scope.spawn(|_| next = few.par_iter().map(&part).collect());
            made.iter()
                .try_for_each(|(bytes, count)| out.write_all(bytes).map(|()| total += count))
        })?;
        made = next?;
    }
    Ok(total)
}
