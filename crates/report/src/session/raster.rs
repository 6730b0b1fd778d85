//! The raster of every response and pulse, with a row for each device.
//!
//! The SVG has about one tick per three pixels. `raster.js` redraws it from the exact times to zoom.

use super::FULL_WIDTH_PX;
use super::events::Events;
use anyhow::Result;
use maud::{Html, html};
use operant_board::Micros;
use operant_plot::html::render_html_figure;
use operant_plot::{Axis, Plot, Point};

/// Half the height of a tick, as a fraction of the distance between rows.
const TICK_HALF_HEIGHT: f64 = 0.3;
/// The number of ticks that fit side by side without overlapping.
const TICK_COLUMN_COUNT: u32 = FULL_WIDTH_PX / 3;
const ROW_HEIGHT_PX: u32 = 28;
/// The height of the title and the time axis.
const TITLE_AND_AXIS_HEIGHT_PX: u32 = 110;

/// The responses or the pulses of one device.
struct RasterRow<'e> {
    device_name: &'e str,
    times: &'e [Micros],
}

struct Tick {
    column: u32,
    time_s: f64,
}

/// Renders the raster and its script. The result is empty if there is no response or pulse.
pub(super) fn render_raster(events: &Events, figure_name: &str) -> Result<Html> {
    let rows = list_rows(events);
    if rows.is_empty() {
        return Ok(Html::default());
    }
    let end_s = events.end.as_secs_f64();
    let x_axis = Axis::new("Time in session (s)").with_min_range(0.0, end_s);
    let y_axis = Axis::new_categorical("Device", rows.iter().map(|row| row.device_name.to_owned()));
    let mut plot = Plot::new("Responses and pulses", x_axis, y_axis)
        .with_min_size(
            FULL_WIDTH_PX,
            TITLE_AND_AXIS_HEIGHT_PX + ROW_HEIGHT_PX * rows.len() as u32,
        )
        .without_embedded_csv();
    let mut intervals_ms = Vec::new();
    for (row_index, row) in rows.iter().enumerate() {
        plot = plot.with_line("", trace_row(row.times, row_index, end_s));
        intervals_ms.push(compute_intervals_ms(row.times));
    }
    // The JSON has only digits, commas and brackets, so it needs no escaping.
    let intervals_json = Html::from_already_escaped(serde_json::to_string(&intervals_ms)?);
    Ok(html! {
        div #raster data-end=(end_s) data-steps=(intervals_json) {
            (render_html_figure(figure_name, &plot.render_svg()?))
        }
        script { (Html::from_already_escaped_const(include_str!("raster.js"))) }
    })
}

/// Returns the rows that have any event, from the bottom of the plot to the top.
fn list_rows<'e>(events: &'e Events) -> Vec<RasterRow<'e>> {
    let mut rows = Vec::new();
    for track in events.tracks.iter().rev() {
        for times in [&track.pulses, &track.responses] {
            if !times.is_empty() {
                rows.push(RasterRow {
                    device_name: &track.device.name,
                    times,
                });
            }
        }
    }
    rows
}

/// Returns one line that draws the row's baseline and the first of `times` in each column.
fn trace_row(times: &[Micros], row_index: usize, end_s: f64) -> Vec<Point> {
    let columns_per_s = f64::from(TICK_COLUMN_COUNT) / end_s;
    let mut ticks: Vec<Tick> = Vec::new();
    for time in times {
        let time_s = time.as_secs_f64();
        let column = (time_s * columns_per_s) as u32;
        if ticks.last().is_none_or(|tick| tick.column != column) {
            ticks.push(Tick { column, time_s });
        }
    }

    let bottom = row_index as f64 - TICK_HALF_HEIGHT;
    let top = row_index as f64 + TICK_HALF_HEIGHT;
    let mut path = vec![(0.0, bottom)];
    // Ticks in adjacent columns are drawn as a zigzag, which needs a third of the points.
    for run in ticks.chunk_by(|first, second| first.column + 1 == second.column) {
        path.push((run[0].time_s, bottom));
        for (index, tick) in run.iter().enumerate() {
            path.push((tick.time_s, if index % 2 == 0 { top } else { bottom }));
        }
        path.push((run[run.len() - 1].time_s, bottom));
    }
    path.push((end_s, bottom));
    path
}

/// Returns the interval before each of `times`, which is shorter to write than the time.
///
/// The times are rounded, rather than the intervals, so that rounding errors do not accumulate.
fn compute_intervals_ms(times: &[Micros]) -> Vec<u64> {
    let mut intervals_ms = Vec::with_capacity(times.len());
    let mut previous_ms = 0;
    for time in times {
        let time_ms = (time.0 + 500) / 1000;
        intervals_ms.push(time_ms.saturating_sub(previous_ms));
        previous_ms = time_ms;
    }
    intervals_ms
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_errors_do_not_accumulate() {
        let times: Vec<_> = (1..=1000).map(|index| Micros(index * 1400)).collect();
        assert_eq!(compute_intervals_ms(&times).iter().sum::<u64>(), 1400);
    }
}
