//! Chooses the advice to show with a TOML syntax error.
//!
//! The `toml` crate has no error kinds, so its messages are matched as text.

use super::user_text::ZERO_WIDTH_CHARACTERS;

/// Returns the likeliest remedy for `error` in `text`, or `None` if its message is sufficient.
pub(super) fn choose_syntax_help(text: &str, error: &toml::de::Error) -> Option<&'static str> {
    let message = error.message();
    if message.contains("duplicate") || message.contains("recurs") {
        return None;
    }
    let span = error.span().unwrap_or(0..0);
    let line = find_line(text, span.start);
    let outside_strings: String = line.split('"').step_by(2).collect();
    let code = outside_strings.split('#').next().unwrap_or("");
    let token = text.get(span).unwrap_or("").to_lowercase();
    let help = if code.contains(is_invisible) {
        "this line has a no-break or invisible space, as pasted text often does: retype its spaces"
    } else if code.contains(['“', '”', '‘', '’']) {
        "use straight quotes (\"), not a word processor's curly ones"
    } else if line.starts_with("```") {
        "this is a Markdown code fence: delete the line"
    } else if line.contains('\0') {
        "this is not plain text: save it as UTF-8"
    } else if message.contains("invalid boolean") && (token == "true" || token == "false") {
        "write true and false in small letters"
    } else if token == "yes" || token == "no" {
        "write true or false, or put text in quotes"
    } else if message.contains("leading zero") {
        "drop the zero from a number, or put a name in quotes, as in \"04\""
    } else if message.contains("mantissa") {
        "a decimal needs a digit each side of its point, as in 0.5"
    } else if message.contains("escape") {
        "write a path with / and not \\, or put the text in 'single quotes'"
    } else if message.contains("unquoted key") || message.contains("unclosed table") {
        "a heading ends with ], and a name with spaces, slashes or accents goes in quotes, as in [subject.\"Rat 1\"]"
    } else {
        "text and durations go in quotes, as in name = \"10 s\", and decimals take a point"
    };
    Some(help)
}

/// Returns the line of `text` that contains the byte at `offset`.
fn find_line(text: &str, offset: usize) -> &str {
    let before = text.get(..offset).unwrap_or("");
    let line_start = match before.rfind('\n') {
        Some(newline_offset) => newline_offset + 1,
        None => 0,
    };
    text[line_start..].lines().next().unwrap_or("")
}

fn is_invisible(character: char) -> bool {
    (!character.is_ascii() && character.is_whitespace())
        || ZERO_WIDTH_CHARACTERS.contains(&character)
}
