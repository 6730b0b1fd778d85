//! Text measurement and line wrapping.
//!
//! Widths are those of Helvetica, which Arial and Liberation Sans share. Layout is only correct
//! while the SVG names these fonts.

pub(crate) const FONT_FAMILY: &str = "Helvetica,Arial,'Liberation Sans',sans-serif";

/// The advance widths of the characters from U+0020 to U+007E, in thousandths of an em.
const ASCII_WIDTHS: [u16; 95] = [
    278, 278, 355, 556, 556, 889, 667, 191, 333, 333, 389, 584, 278, 333, 278, 278, 556, 556, 556,
    556, 556, 556, 556, 556, 556, 556, 278, 278, 584, 584, 584, 556, 1015, 667, 667, 722, 722, 667,
    611, 778, 722, 278, 500, 667, 556, 833, 722, 778, 667, 778, 722, 667, 611, 722, 667, 944, 667,
    667, 611, 278, 278, 278, 469, 556, 333, 556, 556, 500, 556, 556, 278, 556, 556, 222, 222, 500,
    222, 833, 556, 556, 556, 556, 333, 500, 278, 556, 500, 722, 500, 500, 500, 334, 260, 334, 584,
];

/// An allowance for kerning and for rounding by the renderer.
const WIDTH_SAFETY_FACTOR: f64 = 1.02;

/// A font size.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Font {
    /// The size in pixels.
    pub size: f64,
}

impl Font {
    pub(crate) const TITLE: Self = Self { size: 14.0 };
    pub(crate) const AXIS_TITLE: Self = Self { size: 13.0 };
    pub(crate) const LABEL: Self = Self { size: 12.0 };
    /// The smallest font, for phases and sample sizes.
    pub(crate) const ANNOTATION: Self = Self { size: 11.0 };

    pub(crate) fn get_line_height(self) -> f64 {
        1.25 * self.size
    }

    /// Returns the distance from the top of a line to its baseline.
    pub(crate) fn get_ascent(self) -> f64 {
        0.96 * self.size
    }

    /// Returns the width of `text` in pixels.
    pub(crate) fn measure_width(self, text: &str) -> f64 {
        let mut width = 0.0;
        for character in text.chars() {
            width += f64::from(get_advance_width(character));
        }
        width * self.size * WIDTH_SAFETY_FACTOR / 1000.0
    }

    pub(crate) fn measure_longest_word(self, text: &str) -> f64 {
        text.split(' ')
            .map(|word| self.measure_width(word))
            .fold(0.0, f64::max)
    }

    /// Breaks `text` into lines no wider than `max_width`. Lines break at spaces, and within a word
    /// only if the word is wider than a line.
    pub(crate) fn wrap(self, text: &str, max_width: f64) -> TextBlock<'_> {
        let mut block = TextBlock {
            font: self,
            lines: Vec::new(),
            width: 0.0,
        };
        let mut remainder = text.trim();
        while !remainder.is_empty() {
            let (line, rest) = remainder.split_at(self.find_line_end(remainder, max_width));
            let line = line.trim_end();
            block.width = block.width.max(self.measure_width(line));
            block.lines.push(line);
            remainder = rest.trim_start();
        }
        block
    }

    /// Returns the byte length of the first line of `text`, which has at least one character.
    fn find_line_end(self, text: &str, max_width: f64) -> usize {
        let max_advance = max_width * 1000.0 / (self.size * WIDTH_SAFETY_FACTOR) + 1e-6;
        let mut advance = 0.0;
        let mut last_space = None;
        for (index, character) in text.char_indices() {
            if character == ' ' {
                last_space = Some(index);
            }
            advance += f64::from(get_advance_width(character));
            if advance > max_advance && index > 0 {
                return last_space.unwrap_or(index);
            }
        }
        text.len()
    }
}

/// Measured lines of text. Blank text has no lines and no size.
#[derive(Clone, Debug)]
pub(crate) struct TextBlock<'a> {
    pub font: Font,
    pub lines: Vec<&'a str>,
    pub width: f64,
}

impl TextBlock<'_> {
    pub(crate) fn get_height(&self) -> f64 {
        self.lines.len() as f64 * self.font.get_line_height()
    }
}

/// Returns the advance width of `character` in thousandths of an em. Outside ASCII, it is an upper
/// estimate that allows for a fallback font.
fn get_advance_width(character: char) -> u16 {
    match character {
        ' '..='~' => ASCII_WIDTHS[character as usize - 0x20],
        '°' | '²' | '³' | '¹' | '·' | '‘' | '’' | '₀'..='₉' => 500,
        '±' | '×' | 'µ' | '−' | '–' | 'ß'..='å' | 'ç'..='ÿ' => 620,
        '\0'..='\u{52f}' => 1100,
        _ => 1350,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn width_depends_on_the_characters() {
        let font = Font { size: 1000.0 };
        assert_eq!(
            font.measure_width("Wi"),
            (944.0 + 222.0) * WIDTH_SAFETY_FACTOR
        );
        assert!(font.measure_width("鼠") >= 1000.0);
    }

    #[test]
    fn lines_break_at_spaces() {
        let width = Font::LABEL.measure_width("cued reinstatement");
        let block = Font::LABEL.wrap("cued reinstatement test", width);
        assert_eq!(block.lines, ["cued reinstatement", "test"]);
    }

    #[test]
    fn a_word_wider_than_a_line_is_split() {
        let block = Font::LABEL.wrap("1234567", Font::LABEL.measure_width("123"));
        assert_eq!(block.lines, ["123", "456", "7"]);
        assert_eq!(Font::LABEL.wrap("é1", 0.0).lines, ["é", "1"]);
    }
}
