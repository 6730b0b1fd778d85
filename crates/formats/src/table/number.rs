//! Parses numbers as spreadsheets write them: with a decimal point or comma, and perhaps with
//! thousands separators.

const THOUSANDS_SEPARATORS: [char; 6] = ['.', ',', ' ', '\u{a0}', '\u{202f}', '\''];
const DIGITS_PER_GROUP: usize = 3;

/// The reason that a cell cannot be read as a number.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum NumberError {
    #[error("it must be a number")]
    NotANumber,
    #[error(
        "that mark could be a decimal mark or separate thousands; \
        save the table without thousands separators, using commas between columns and decimal points"
    )]
    AmbiguousMark,
}

/// The decimal marks that a table's unambiguous numbers use.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct DecimalMarks {
    uses_point: bool,
    uses_comma: bool,
}

impl DecimalMarks {
    pub(super) fn detect<'a>(cells: impl Iterator<Item = &'a str>) -> Self {
        let mut marks = Self::default();
        for cell in cells.filter(|cell| cell.contains(['.', ','])) {
            match (parse_with_mark(cell, '.'), parse_with_mark(cell, ',')) {
                (Some(_), None) => marks.uses_point |= cell.contains('.'),
                (None, Some(_)) => marks.uses_comma |= cell.contains(','),
                _ => {}
            }
        }
        marks
    }
}

/// Parses `cell` as a finite number.
///
/// `1,234` and `1.234` are ambiguous, and are decided by `detect_marks` or else `column_separator`.
pub(super) fn parse_number(
    cell: &str,
    column_separator: u8,
    detect_marks: impl FnOnce() -> DecimalMarks,
) -> Result<f64, NumberError> {
    if let Ok(integer) = cell.parse::<i32>() {
        return Ok(integer.into());
    }
    // A point can separate thousands only if three digits follow it.
    if cell.bytes().nth_back(DIGITS_PER_GROUP) != Some(b'.')
        && let Some(value) = parse_finite(cell)
    {
        return Ok(value);
    }
    match (parse_with_mark(cell, '.'), parse_with_mark(cell, ',')) {
        (None, None) => Err(NumberError::NotANumber),
        (Some(value), None) | (None, Some(value)) => Ok(value),
        (Some(with_point), Some(with_comma)) if with_point == with_comma => Ok(with_point),
        (Some(with_point), Some(with_comma)) => {
            let marks = detect_marks();
            match (marks.uses_point, marks.uses_comma) {
                (true, false) => Ok(with_point),
                (false, true) => Ok(with_comma),
                // Semicolons go with decimal commas, and the other separators with points.
                (_, false) if column_separator != b';' && cell.contains('.') => Ok(with_point),
                (false, _) if column_separator == b';' && cell.contains(',') => Ok(with_comma),
                _ => Err(NumberError::AmbiguousMark),
            }
        }
    }
}

fn parse_finite(text: &str) -> Option<f64> {
    text.parse().ok().filter(|value: &f64| value.is_finite())
}

/// Returns the value of `cell`, assuming that `decimal_mark` is the decimal mark.
fn parse_with_mark(cell: &str, decimal_mark: char) -> Option<f64> {
    if decimal_mark == '.'
        && let Some(value) = parse_finite(cell)
    {
        return Some(value);
    }
    let (sign, unsigned) = match cell.strip_prefix(['-', '\u{2212}']) {
        Some(unsigned) => (-1.0, unsigned),
        None => (1.0, cell),
    };
    let (integer_part, fraction) = unsigned.split_once(decimal_mark).unwrap_or((unsigned, ""));
    if integer_part.starts_with('-') || !has_valid_grouping(integer_part) {
        return None;
    }
    let digits = integer_part.replace(THOUSANDS_SEPARATORS, "");
    Some(sign * parse_finite(&format!("{digits}.{fraction}"))?)
}

/// Returns whether any thousands separators in `integer_part` are correctly positioned.
fn has_valid_grouping(integer_part: &str) -> bool {
    let Some((first_group, rest)) = integer_part.split_once(THOUSANDS_SEPARATORS) else {
        return true;
    };
    (1..=DIGITS_PER_GROUP).contains(&first_group.len())
        && !first_group.starts_with('0')
        && rest
            .split(THOUSANDS_SEPARATORS)
            .all(|group| group.len() == DIGITS_PER_GROUP)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_beside(cell: &str, other_cell: &str) -> Result<f64, NumberError> {
        parse_number(cell, b',', || {
            DecimalMarks::detect([other_cell].into_iter())
        })
    }

    #[test]
    fn other_cells_decide_an_ambiguous_mark() {
        assert_eq!(parse_beside("1,234", "0.5"), Ok(1234.0));
        assert_eq!(parse_beside("1,234", "0,5"), Ok(1.234));
        assert_eq!(parse_beside("1,234", "5"), Err(NumberError::AmbiguousMark));
        assert_eq!(parse_beside("1 23", "5"), Err(NumberError::NotANumber));
    }
}
