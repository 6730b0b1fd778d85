//! Finds overlapping and clipped text in an SVG, from its markup alone.
//!
//! The integration tests include this file too. It shares no code or font table with the layout.

/// Helvetica's advance widths in thousandths of an em, each with the characters that have it.
const ADVANCE_WIDTHS: [(f64, &str); 16] = [
    (191.0, "'"),
    (222.0, "ijl’"),
    (260.0, "|"),
    (278.0, " !,./:;I[\\]ft·"),
    (333.0, "()-`r{}²"),
    (389.0, "\"*°₀₁"),
    (500.0, "^Jcksvxyz"),
    (556.0, "#$?_0123456789Labdeghnopqué–"),
    (584.0, "+<=>~−±×µ"),
    (611.0, "FTZ"),
    (667.0, "&ABEKPSVXY"),
    (722.0, "CDHNRUw"),
    (778.0, "GOQ"),
    (833.0, "Mm"),
    (889.0, "%"),
    (944.0, "W"),
];
const DEFAULT_ADVANCE_WIDTH: f64 = 1000.0;
const ASCENT: f64 = 0.905;
const DESCENT: f64 = 0.212;

type Vector = (f64, f64);

/// The text and the rotated bounding box of a `<text>` element, in the units of the view box.
pub(crate) struct TextBox {
    pub text: String,
    pub font_size: f64,
    corners: [Vector; 4],
}

/// Returns every `<text>` element of `svg`.
pub(crate) fn parse_text_boxes(svg: &str) -> Vec<TextBox> {
    let (root_tag, body) = svg.split_once('>').unwrap();
    let mut boxes = Vec::new();
    for element in body.split("<text").skip(1) {
        let (tag, rest) = element.split_once('>').unwrap();
        let (content, _) = rest.split_once("</text>").unwrap();
        boxes.push(parse_text_box(root_tag, tag, content));
    }
    boxes
}

/// Returns the width and height of the view box of `svg`.
pub(crate) fn parse_view_box(svg: &str) -> Vector {
    let numbers = parse_numbers(find_attribute(svg, "viewBox").unwrap());
    (numbers[2], numbers[3])
}

/// Returns a description of each text that is clipped and each pair that overlaps.
pub(crate) fn find_text_faults(svg: &str) -> Vec<String> {
    let (width, height) = parse_view_box(svg);
    let boxes = parse_text_boxes(svg);
    let mut faults = Vec::new();
    for (index, text_box) in boxes.iter().enumerate() {
        let (left, right) = project_corners(text_box, (1.0, 0.0));
        let (top, bottom) = project_corners(text_box, (0.0, 1.0));
        if left < 0.0 || top < 0.0 || right > width || bottom > height {
            faults.push(format!("{:?} is clipped", text_box.text));
        }
        for other in &boxes[..index] {
            if !has_separating_edge(text_box, other) && !has_separating_edge(other, text_box) {
                faults.push(format!("{:?} overlaps {:?}", text_box.text, other.text));
            }
        }
    }
    faults
}

fn parse_text_box(root_tag: &str, tag: &str, content: &str) -> TextBox {
    let text = content
        .replace("&lt;", "<")
        .replace("&gt;", ">")
        .replace("&quot;", "\"")
        .replace("&amp;", "&");
    let x: f64 = find_attribute(tag, "x").unwrap().parse().unwrap();
    let y: f64 = find_attribute(tag, "y").unwrap().parse().unwrap();
    let font_size: f64 = get_inherited_attribute(root_tag, tag, "font-size")
        .parse()
        .unwrap();
    let width = text.chars().map(get_advance_width).sum::<f64>() * font_size / 1000.0;
    let left = match get_inherited_attribute(root_tag, tag, "text-anchor") {
        "start" => 0.0,
        "middle" => -width / 2.0,
        "end" => -width,
        anchor => panic!("unknown text-anchor {anchor:?}"),
    };

    let mut degrees = 0.0;
    if let Some(transform) = find_attribute(tag, "transform") {
        let arguments = parse_numbers(
            transform
                .strip_prefix("rotate(")
                .unwrap()
                .trim_end_matches(')'),
        );
        assert_eq!(
            arguments[1..],
            [x, y],
            "text must rotate about its own position"
        );
        degrees = arguments[0];
    }
    let (sine, cosine) = degrees.to_radians().sin_cos();
    let top = -ASCENT * font_size;
    let bottom = DESCENT * font_size;
    let offsets = [
        (left, top),
        (left + width, top),
        (left + width, bottom),
        (left, bottom),
    ];
    let corners =
        offsets.map(|(dx, dy)| (x + dx * cosine - dy * sine, y + dx * sine + dy * cosine));
    TextBox {
        text,
        font_size,
        corners,
    }
}

fn find_attribute<'a>(tag: &'a str, name: &str) -> Option<&'a str> {
    let (_, rest) = tag.split_once(&format!(" {name}=\""))?;
    rest.split('"').next()
}

fn get_inherited_attribute<'a>(root_tag: &'a str, tag: &'a str, name: &str) -> &'a str {
    match find_attribute(tag, name) {
        Some(value) => value,
        None => find_attribute(root_tag, name).unwrap(),
    }
}

fn parse_numbers(list: &str) -> Vec<f64> {
    list.split(' ')
        .map(|number| number.parse().unwrap())
        .collect()
}

fn get_advance_width(character: char) -> f64 {
    for (width, characters) in ADVANCE_WIDTHS {
        if characters.contains(character) {
            return width;
        }
    }
    DEFAULT_ADVANCE_WIDTH
}

/// Returns whether the two boxes are disjoint along the direction of an edge of `first`.
fn has_separating_edge(first: &TextBox, second: &TextBox) -> bool {
    let [origin, along, _, across] = first.corners;
    for corner in [across, along] {
        let direction = (corner.0 - origin.0, corner.1 - origin.1);
        let (first_low, first_high) = project_corners(first, direction);
        let (second_low, second_high) = project_corners(second, direction);
        if first_high <= second_low || second_high <= first_low {
            return true;
        }
    }
    false
}

/// Returns the least and greatest dot product of a corner with `direction`.
fn project_corners(text_box: &TextBox, direction: Vector) -> (f64, f64) {
    let mut low = f64::INFINITY;
    let mut high = f64::NEG_INFINITY;
    for (x, y) in text_box.corners {
        let product = x * direction.0 + y * direction.1;
        low = low.min(product);
        high = high.max(product);
    }
    (low, high)
}
