//! Suggests the known name that an unknown one is a misspelling of.

/// Longer names are not compared, because the cost is the product of the two lengths.
const MAX_NAME_LENGTH: usize = 80;
/// One edit is allowed for this many characters, rounded up.
const CHARACTERS_PER_EDIT: usize = 3;

/// Returns the end of a sentence that suggests the result of [`find_closest_name`], or empty text.
pub fn format_suggestion<'k>(name: &str, known_names: impl IntoIterator<Item = &'k str>) -> String {
    match find_closest_name(name, known_names) {
        Some(suggestion) => format!("; did you mean `{suggestion}`?"),
        None => String::new(),
    }
}

/// Returns the first of `known_names` that is nearest to `name`, if a misspelling is plausible.
///
/// The distance is the optimal string alignment distance, ignoring letter case. Returns `None` if
/// `name` is itself one of `known_names`, since it is then not misspelt.
pub fn find_closest_name<'k>(
    name: &str,
    known_names: impl IntoIterator<Item = &'k str>,
) -> Option<&'k str> {
    let lowercase_name: String = name.to_lowercase().chars().take(MAX_NAME_LENGTH).collect();
    let mut closest = None;
    let mut closest_distance = usize::MAX;
    for known_name in known_names {
        if known_name == name {
            return None;
        }
        if known_name.len() > MAX_NAME_LENGTH {
            continue;
        }
        let distance = strsim::osa_distance(&lowercase_name, &known_name.to_lowercase());
        if distance < closest_distance {
            closest = Some(known_name);
            closest_distance = distance;
        }
    }
    closest.filter(|known_name| {
        is_plausible_misspelling(closest_distance, &lowercase_name, known_name)
    })
}

/// Returns whether `name` could be `known_name` mistyped, given that they are `distance` edits apart.
fn is_plausible_misspelling(distance: usize, name: &str, known_name: &str) -> bool {
    let name_length = name.chars().count();
    let longer_length = name_length.max(known_name.len());
    // A single edit is accepted even in two characters, such as `R3` for `R1`.
    let changes_half = distance > 1 && 2 * distance >= longer_length;
    distance < name_length
        && distance <= longer_length.div_ceil(CHARACTERS_PER_EDIT)
        && !changes_half
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_misspelling_or_a_change_of_case_is_corrected() {
        let known_names = ["hold", "delay", "R1", "A", "session_length"];
        let cases = [
            ("hodl", "hold"),
            ("dealy", "delay"),
            ("R3", "R1"),
            ("a", "A"),
            ("sesion_lenght", "session_length"),
        ];
        for (name, expected) in cases {
            assert_eq!(find_closest_name(name, known_names), Some(expected));
        }
        assert_eq!(
            format_suggestion("hodl", known_names),
            "; did you mean `hold`?"
        );
    }

    #[test]
    fn a_known_name_gets_no_suggestion() {
        assert_eq!(find_closest_name("brain", ["drain", "brain"]), None);
        assert_eq!(format_suggestion("brain", ["brain"]), "");
    }

    #[test]
    fn a_different_word_is_not_suggested() {
        assert_eq!(find_closest_name("cage", ["date"]), None);
        assert_eq!(find_closest_name("x", ["y"]), None);
    }
}
