//! A seeded property test: in a random figure, no text overlaps, is clipped or is dropped.

use super::text_boxes::{find_text_faults, parse_text_boxes, parse_view_box};
use crate::{Axis, HeatMap, Plot, render_panels};
use fastrand::Rng;

const SEED_COUNT: u64 = 100;
const WORDS: [&str; 10] = [
    "a",
    "0.03",
    "mg/kg",
    "WWWW",
    "reinstatement",
    "illicit",
    "<&>",
    "log₁₀",
    "大鼠",
    "lever_presses_per_minute",
];
/// The last character of every generated label. It occurs in no other text.
const LABEL_TERMINATOR: char = '!';

struct Generator {
    rng: Rng,
    label_count: usize,
}

impl Generator {
    /// Returns a unique label of up to `max_word_count` words.
    fn generate_label(&mut self, max_word_count: usize) -> String {
        self.label_count += 1;
        let mut label = String::new();
        for _ in 0..self.rng.usize(0..=max_word_count) {
            label += WORDS[self.rng.usize(..WORDS.len())];
            label += " ";
        }
        format!("{label}{}{LABEL_TERMINATOR}", self.label_count)
    }

    /// Returns a count up to `max_count`, which is usually small.
    fn generate_low_biased_count(&mut self, max_count: usize) -> usize {
        (self.rng.f64().powi(3) * (max_count + 1) as f64) as usize
    }

    /// Returns an axis, and the lowest and highest value of its data.
    fn generate_axis(&mut self) -> (Axis, f64, f64) {
        let title = self.generate_label(8);
        let length = 10f64.powf(self.rng.f64() * 18.0 - 8.0);
        let low = length * [0.0, -0.5, 3.0, 1000.0][self.rng.usize(..4)];
        match self.rng.u8(..6) {
            0 => (Axis::new(title), low, low + length),
            1 => (Axis::new_integer(title), low, low + length),
            2 => (
                Axis::new(title).with_limits(low, low + length),
                low,
                low + length,
            ),
            3 => (
                Axis::new_logarithmic(title),
                length,
                length * 10f64.powf(self.rng.f64() * 4.0),
            ),
            _ => {
                let count = 1 + self.generate_low_biased_count(40);
                let max_word_count = self.rng.usize(..5);
                let names: Vec<_> = (0..count)
                    .map(|_| self.generate_label(max_word_count))
                    .collect();
                (Axis::new_categorical(title, names), 0.0, count as f64 - 1.0)
            }
        }
    }

    fn generate_plot(&mut self) -> Plot {
        if self.rng.u8(..6) == 0 {
            return self.generate_heat_map();
        }
        let (x_axis, x_low, x_high) = self.generate_axis();
        let (y_axis, y_low, y_high) = self.generate_axis();
        let mut plot = Plot::new(self.generate_label(15), x_axis, y_axis);
        for _ in 0..1 + self.generate_low_biased_count(20) {
            let label = self.generate_label(6);
            plot = plot.with_line(&label, [(x_low, y_low), (x_high, y_high)]);
            let mut sizes = Vec::new();
            for _ in 0..self.generate_low_biased_count(10) {
                sizes.push((
                    x_low + self.rng.f64() * (x_high - x_low),
                    self.rng.usize(8..12),
                ));
            }
            plot = plot.with_sample_sizes(&label, sizes);
        }
        for _ in 0..self.generate_low_biased_count(20) {
            let x = x_low + self.rng.f64() * (x_high - x_low);
            plot = plot.with_phase_line(x, &self.generate_label(5));
        }
        plot
    }

    fn generate_heat_map(&mut self) -> Plot {
        let row_count = self.rng.u32(1..12);
        let mut cells = Vec::new();
        for x in 0..self.rng.u32(1..6) {
            for y in 0..row_count {
                cells.push((f64::from(x), f64::from(y), self.rng.f64() * 200.0 - 100.0));
            }
        }
        let heat_map = HeatMap {
            colour_axis: Axis::new(self.generate_label(4)),
            cells,
            decimals: Some(self.rng.usize(..4)),
        };
        let x_axis = Axis::new_integer(self.generate_label(4));
        let y_axis = Axis::new_integer(self.generate_label(4));
        Plot::new(self.generate_label(8), x_axis, y_axis).with_heat_map(heat_map)
    }
}

#[test]
fn no_text_overlaps_is_clipped_or_is_dropped() {
    let seed_factor = match std::env::var("OPERANT_SEED_FACTOR") {
        Ok(text) => text.parse().unwrap(),
        Err(_) => 1,
    };
    for seed in 0..SEED_COUNT * seed_factor {
        let mut generator = Generator {
            rng: Rng::with_seed(seed),
            label_count: 0,
        };
        let mut first_plot = generator
            .generate_plot()
            .with_min_size(generator.rng.u32(100..1200), generator.rng.u32(100..500));
        let width_mm = f64::from(generator.rng.u32(60..200));
        let has_fixed_width = generator.rng.bool();
        if has_fixed_width {
            first_plot = first_plot.with_width_mm(width_mm);
        }
        let mut plots = vec![first_plot];
        for _ in 0..generator.generate_low_biased_count(3) {
            plots.push(generator.generate_plot());
        }
        let svg = match render_panels(&plots, generator.rng.usize(1..4)) {
            Ok(svg) => svg,
            // Values that do not fit a heat map of fixed width are refused, rather than dropped.
            Err(error)
                if has_fixed_width && error.to_string().contains("cells of the heat map") =>
            {
                continue;
            }
            Err(error) => panic!("seed {seed}: {error}"),
        };

        let faults = find_text_faults(&svg);
        assert!(faults.is_empty(), "seed {seed}: {faults:?}");
        let boxes = parse_text_boxes(&svg);
        let drawn_labels = boxes
            .iter()
            .filter(|text_box| text_box.text.ends_with(LABEL_TERMINATOR));
        assert_eq!(drawn_labels.count(), generator.label_count, "seed {seed}");

        if has_fixed_width {
            assert!(
                svg.starts_with(&format!("<svg width=\"{width_mm}mm\"")),
                "seed {seed}"
            );
            let points_per_unit = width_mm / 25.4 * 72.0 / parse_view_box(&svg).0;
            for text_box in &boxes {
                assert!(text_box.font_size * points_per_unit >= 7.0, "seed {seed}");
            }
        }
    }
}
