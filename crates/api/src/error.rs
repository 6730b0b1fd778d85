//! Formats errors for the command line.

use operant_lab::admission::Refusal;
use operant_protocol::engine::SessionInputMismatchError;

/// Formats `error` and its causes, followed by the option or advice that resolves it.
///
/// The engine does not know the command line's options, so a missing input's option is added here.
pub fn format_error(error: &anyhow::Error) -> String {
    if let Some(missing_input) = error.downcast_ref::<SessionInputMismatchError>() {
        let option = match missing_input {
            SessionInputMismatchError::Weight(_) => "--weight",
            _ => "--yoke",
        };
        return format!("{error:#} with {option}");
    }
    match error.downcast_ref::<Refusal>() {
        Some(refusal) => format!("{error:#}{}", refusal.get_command_line_hint()),
        None => format!("{error:#}"),
    }
}
