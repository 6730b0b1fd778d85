//! The pieces of markup that pages are made from.

use maud::{Html, html};

/// Returns a `<figure>` with buttons that save `svg` and its data, under the page's name and `name`.
///
/// `svg` is not escaped, so it must come from this crate. Put several figures in a `div.figures`.
pub fn render_html_figure(name: &str, svg: &str) -> Html {
    let has_data = svg.ends_with("</metadata></svg>");
    html! {
        figure {
            (Html::from_already_escaped(svg.into()))
            button.save data-name=(name) { "Save as SVG" }
            @if has_data {
                " "
                button.save.data data-name=(name) { "Save its data" }
            }
        }
    }
}

/// Returns an HTML table with `headings` as its header row and `rows` as its body.
pub fn render_html_table(headings: &[&str], rows: impl IntoIterator<Item = Vec<Html>>) -> Html {
    html! {
        table {
            thead { tr { @for heading in headings { th { (heading) } } } }
            tbody { @for row in rows { tr { @for cell in row { td { (cell) } } } } }
        }
    }
}

/// Returns the `Display` form of `value` as escaped text.
pub fn render_escaped_text(value: impl std::fmt::Display) -> Html {
    html! { (value.to_string()) }
}
