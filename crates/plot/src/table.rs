//! The CSV that is saved with a figure.
//!
//! A plot without a [`DataTable`] saves its layers in the columns `panel`, `series`, `mark`, `x`
//! and `y`. Intervals add `low` and `high`, histograms add `bin_left` and `bin_right`, and heat
//! maps add `value`.

use crate::layer::{Interval, Layer, LayerData};
use crate::plot::EmbeddedCsvSource;
use crate::{Axis, Plot, Point};
use anyhow::{Result, ensure};
use operant_formats::table::escape_formula;

/// The data that is saved with a figure as CSV.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DataTable {
    /// The header of each column.
    pub columns: Vec<String>,
    /// The rows, each with one cell for each column.
    pub rows: Vec<Vec<Cell>>,
}

/// One cell of a [`DataTable`].
#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    /// Text, which is saved with a leading `'` if a spreadsheet would evaluate it as a formula.
    Text(String),
    /// A number, which is saved at full precision, or as an empty cell if it is not finite.
    Number(f64),
    /// A missing value.
    Empty,
}

/// Returns the CSV of a figure made of `plots`, or `None` if none of them saves data.
pub(crate) fn format_csv(plots: &[Plot]) -> Result<Option<String>> {
    let mut tables = Vec::new();
    let mut layered_plots = Vec::new();
    for plot in plots {
        match &plot.embedded_csv_source {
            EmbeddedCsvSource::Table(table) => tables.push((plot.title.as_str(), table)),
            EmbeddedCsvSource::Layers => layered_plots.push(plot),
            EmbeddedCsvSource::Omitted => {}
        }
    }
    if !tables.is_empty() {
        return Ok(Some(format_tables(&tables)?));
    }
    if layered_plots.is_empty() {
        return Ok(None);
    }
    let mut writer = LayerWriter::new(&layered_plots)?;
    for plot in layered_plots {
        let panel = if plots.len() > 1 { &plot.title } else { "" };
        writer.write_plot(&escape_formula(panel), plot)?;
    }
    Ok(Some(writer.csv.finish()?))
}

/// Returns the rows of each `(panel title, table)`. Several tables are joined by column name,
/// after a `panel` column.
fn format_tables(tables: &[(&str, &DataTable)]) -> Result<String> {
    let has_panel_column = tables.len() > 1;
    let mut columns: Vec<&str> = Vec::new();
    let mut output_indices = Vec::new();
    for (_, table) in tables {
        output_indices.push(merge_columns(&mut columns, &table.columns));
    }

    let mut csv = CsvWriter::new();
    if has_panel_column {
        csv.write_text("panel")?;
    }
    for column in &columns {
        csv.write_text(column)?;
    }
    csv.end_row()?;

    for ((title, table), indices) in tables.iter().zip(output_indices) {
        for row in &table.rows {
            ensure!(
                row.len() == indices.len(),
                "a row of the table of \"{title}\" has {} cells for {} columns",
                row.len(),
                indices.len()
            );
            let mut cells = vec![&Cell::Empty; columns.len()];
            for (cell, &index) in row.iter().zip(&indices) {
                cells[index] = cell;
            }
            if has_panel_column {
                csv.write_text(title)?;
            }
            for cell in cells {
                match cell {
                    Cell::Text(text) => csv.write_text(text)?,
                    Cell::Number(number) => csv.write_number(*number, *number)?,
                    Cell::Empty => csv.write_text("")?,
                }
            }
            csv.end_row()?;
        }
    }
    csv.finish()
}

/// Adds any new `names` to `columns`, and returns the index in `columns` of each name. A name that
/// is repeated in `names` has a column for each occurrence.
fn merge_columns<'a>(columns: &mut Vec<&'a str>, names: &'a [String]) -> Vec<usize> {
    let mut indices = Vec::new();
    for name in names {
        match (0..columns.len()).find(|index| columns[*index] == name && !indices.contains(index)) {
            Some(index) => indices.push(index),
            None => {
                indices.push(columns.len());
                columns.push(name);
            }
        }
    }
    indices
}

struct CsvWriter {
    writer: csv::Writer<Vec<u8>>,
}

impl CsvWriter {
    fn new() -> Self {
        Self {
            writer: csv::Writer::from_writer(Vec::new()),
        }
    }

    fn write_text(&mut self, text: &str) -> Result<()> {
        Ok(self.writer.write_field(escape_formula(text).as_bytes())?)
    }

    /// Writes `number` exactly if it is an integer, and otherwise as `rounded`.
    fn write_number(&mut self, number: f64, rounded: impl zmij::Float) -> Result<()> {
        if number == f64::from(number as i32) {
            self.writer
                .write_field(itoa::Buffer::new().format(number as i32))?;
        } else if number.is_finite() {
            self.writer
                .write_field(zmij::Buffer::new().format(rounded))?;
        } else {
            self.writer.write_field("")?;
        }
        Ok(())
    }

    /// Writes `number` to about seven significant figures, which keeps pages small.
    fn write_rounded(&mut self, number: f64) -> Result<()> {
        let rounded = number as f32;
        if rounded.is_normal() {
            self.write_number(number, rounded)
        } else {
            self.write_number(number, number)
        }
    }

    fn end_row(&mut self) -> Result<()> {
        Ok(self.writer.write_record(None::<&[u8]>)?)
    }

    fn finish(self) -> Result<String> {
        Ok(String::from_utf8(self.writer.into_inner()?)?)
    }
}

/// The values that only some marks have.
#[derive(Clone, Copy)]
enum ExtraColumns {
    None,
    Interval { low: f64, high: f64 },
    BinEdges { left: f64, right: f64 },
    CellValue(f64),
}

/// What the rows of one layer have in common.
struct LayerRowContext<'a> {
    /// The panel's title, guarded against evaluation as a formula.
    panel: &'a str,
    /// The series' label, guarded against evaluation as a formula.
    series: &'a str,
    mark: &'a str,
    /// The plot whose category names replace positions, or `None` if the mark is continuous.
    plot_for_category_names: Option<&'a Plot>,
}

struct LayerWriter {
    csv: CsvWriter,
    has_intervals: bool,
    has_bins: bool,
    has_heat_map_cells: bool,
}

impl LayerWriter {
    /// Returns a writer that has written the header row for `plots`.
    fn new(plots: &[&Plot]) -> Result<Self> {
        let mut writer = Self {
            csv: CsvWriter::new(),
            has_intervals: false,
            has_bins: false,
            has_heat_map_cells: false,
        };
        for plot in plots {
            writer.has_heat_map_cells |= plot.heat_map.is_some();
            for Layer { data, .. } in &plot.layers {
                writer.has_intervals |=
                    matches!(data, LayerData::ErrorBars(_) | LayerData::Band(_));
                writer.has_bins |= matches!(data, LayerData::Histogram(_));
            }
        }
        let mut columns = vec!["panel", "series", "mark", "x", "y"];
        if writer.has_intervals {
            columns.extend(["low", "high"]);
        }
        if writer.has_bins {
            columns.extend(["bin_left", "bin_right"]);
        }
        if writer.has_heat_map_cells {
            columns.push("value");
        }
        writer.csv.writer.write_record(columns)?;
        Ok(writer)
    }

    fn write_plot(&mut self, panel: &str, plot: &Plot) -> Result<()> {
        for layer in &plot.layers {
            let is_continuous = matches!(layer.data, LayerData::Steps(_) | LayerData::Histogram(_));
            let source = LayerRowContext {
                panel,
                series: &escape_formula(&layer.label),
                mark: get_mark_name(&layer.data),
                plot_for_category_names: if is_continuous { None } else { Some(plot) },
            };
            self.write_layer(&source, &layer.data)?;
        }
        if let Some(heat_map) = &plot.heat_map {
            let source = LayerRowContext {
                panel,
                series: &escape_formula(&heat_map.colour_axis.title),
                mark: "cell",
                plot_for_category_names: Some(plot),
            };
            for &(x, y, value) in &heat_map.cells {
                self.write_row(&source, (x, y), ExtraColumns::CellValue(value))?;
            }
        }
        Ok(())
    }

    fn write_layer(&mut self, source: &LayerRowContext, data: &LayerData) -> Result<()> {
        match data {
            LayerData::Line(points)
            | LayerData::Steps(points)
            | LayerData::Points(points)
            | LayerData::SubjectPoints(points)
            | LayerData::Bars { tops: points, .. } => {
                for &(x, y) in points {
                    if x.is_finite() && y.is_finite() {
                        self.write_row(source, (x, y), ExtraColumns::None)?;
                    }
                }
            }
            LayerData::ErrorBars(intervals) | LayerData::Band(intervals) => {
                for &Interval { x, low, high } in intervals {
                    if x.is_finite() && low.is_finite() && high.is_finite() {
                        self.write_row(
                            source,
                            (x, f64::NAN),
                            ExtraColumns::Interval { low, high },
                        )?;
                    }
                }
            }
            LayerData::Histogram(bins) => {
                for bin in bins {
                    let edges = ExtraColumns::BinEdges {
                        left: bin.left,
                        right: bin.right,
                    };
                    self.write_row(source, (f64::NAN, bin.height), edges)?;
                }
            }
            LayerData::SampleSizes(sizes) => {
                for &(x, sample_size) in sizes {
                    self.write_row(source, (x, sample_size as f64), ExtraColumns::None)?;
                }
            }
            LayerData::Guide(_) => {}
        }
        Ok(())
    }

    /// Writes one row. A coordinate that is NaN is an empty cell.
    fn write_row(
        &mut self,
        source: &LayerRowContext,
        (x, y): Point,
        extra: ExtraColumns,
    ) -> Result<()> {
        for text in [source.panel, source.series, source.mark] {
            self.csv.writer.write_field(text)?;
        }
        match source.plot_for_category_names {
            Some(plot) => {
                self.write_coordinate(&plot.x_axis, x)?;
                self.write_coordinate(&plot.y_axis, y)?;
            }
            None => self.write_numbers(&[x, y])?,
        }

        let mut interval = [f64::NAN; 2];
        let mut bin_edges = [f64::NAN; 2];
        let mut cell_value = f64::NAN;
        match extra {
            ExtraColumns::None => {}
            ExtraColumns::Interval { low, high } => interval = [low, high],
            ExtraColumns::BinEdges { left, right } => bin_edges = [left, right],
            ExtraColumns::CellValue(value) => cell_value = value,
        }
        if self.has_intervals {
            self.write_numbers(&interval)?;
        }
        if self.has_bins {
            self.write_numbers(&bin_edges)?;
        }
        if self.has_heat_map_cells {
            self.write_numbers(&[cell_value])?;
        }
        self.csv.end_row()
    }

    /// Writes the category that contains `value`, or `value` itself if there is none.
    fn write_coordinate(&mut self, axis: &Axis, value: f64) -> Result<()> {
        match axis.find_category(value) {
            Some(name) => self.csv.write_text(name),
            None => self.csv.write_rounded(value),
        }
    }

    fn write_numbers(&mut self, numbers: &[f64]) -> Result<()> {
        for &number in numbers {
            self.csv.write_rounded(number)?;
        }
        Ok(())
    }
}

fn get_mark_name(data: &LayerData) -> &'static str {
    match data {
        LayerData::Line(_) => "line",
        LayerData::Steps(_) => "steps",
        LayerData::Guide(_) => "guide",
        LayerData::Points(_) => "points",
        LayerData::SubjectPoints(_) => "subject",
        LayerData::ErrorBars(_) => "errorbars",
        LayerData::Band(_) => "band",
        LayerData::Bars { .. } => "bars",
        LayerData::Histogram(_) => "histogram",
        LayerData::SampleSizes(_) => "n",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_plot(title: &str) -> Plot {
        Plot::new(
            title,
            Axis::new_categorical("x", ["low".to_owned(), "high".to_owned()]),
            Axis::new("y"),
        )
    }

    fn create_table(columns: &[&str], row: Vec<Cell>) -> DataTable {
        DataTable {
            columns: columns.iter().map(ToString::to_string).collect(),
            rows: vec![row],
        }
    }

    fn get_csv(plots: &[Plot]) -> String {
        format_csv(plots).unwrap().unwrap()
    }

    #[test]
    fn a_histogram_saves_its_edges_even_on_a_categorical_axis() {
        let plot = create_plot("").with_histogram("a", [(0.125, 0.25, 3.0)]);
        assert_eq!(
            get_csv(&[plot]),
            "panel,series,mark,x,y,bin_left,bin_right\n,a,histogram,,3,0.125,0.25\n"
        );
    }

    #[test]
    fn a_bar_and_its_interval_each_save_one_row_for_their_category() {
        let plot = create_plot("")
            .with_bars("a", 0.4, [(1.2, 2.5)])
            .with_error_bars("a", [(1.2, 2.0, 3.0)]);
        assert_eq!(
            get_csv(&[plot]),
            "panel,series,mark,x,y,low,high\n,a,bars,high,2.5,,\n,a,errorbars,high,,2,3\n"
        );
    }

    #[test]
    fn a_table_replaces_the_layers_and_holds_no_formula() {
        let row = vec![
            Cell::Text("=1+1".into()),
            Cell::Number(-1.0 / 3.0),
            Cell::Number(f64::NAN),
            Cell::Empty,
        ];
        let table = create_table(&["subject", "@mean", "sem", "sem"], row);
        let plot = create_plot("")
            .with_points("a", [(0.0, 1.0)])
            .with_embedded_csv_table(table);
        assert_eq!(
            get_csv(&[plot]),
            "subject,'@mean,sem,sem\n'=1+1,-0.3333333333333333,,\n"
        );
    }

    #[test]
    fn the_tables_of_panels_are_joined_by_column_name() {
        let first = create_table(&["n"], vec![Cell::Number(1.0)]);
        let second = create_table(&["day", "n"], vec![Cell::Number(2.0), Cell::Number(3.0)]);
        let plots = [
            create_plot("A").with_embedded_csv_table(first),
            create_plot("B").with_embedded_csv_table(second),
        ];
        assert_eq!(get_csv(&plots), "panel,n,day\nA,1,\nB,3,2\n");
    }
}
