//! Tables as people save or type them give the clean table's values, or an error that says why not.

use std::io::Write;

use super::{CsvTable, MAX_FILE_BYTES, escape_formula};
use proptest::prelude::*;
use tempfile::NamedTempFile;

fn read_table(bytes: impl AsRef<[u8]>) -> anyhow::Result<CsvTable> {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes.as_ref()).unwrap();
    CsvTable::read(file.path(), &["time_s", "name", "value"])
}

fn parse_edges(bytes: impl AsRef<[u8]>) -> anyhow::Result<Vec<(f64, String, bool)>> {
    let table = read_table(bytes)?;
    let time = table.require_column("time_s")?;
    let (name, value) = (
        table.require_column("name")?,
        table.require_column("value")?,
    );
    table
        .rows()
        .map(|row| {
            Ok((
                row.parse_number(time)?,
                row.get_text(name).into(),
                row.parse_bool(value)?,
            ))
        })
        .collect()
}

#[test]
fn every_way_of_saving_gives_the_same_rows() {
    let clean = vec![(1.125, "key".into(), true), (1200.5, "key".into(), false)];
    let variants = [
        "time_s,name,value\n1.125,key,1\n1200.5,key,0\n",
        "\u{feff}time_s,name,value\r\n1.125,key,1\r\n1200.5,key,0",
        "time_s,name,value\r1.125,key,1\r1200.5,key,0\r",
        "sep=;\ntime_s;name;value\n1,125;key;1\n1200,5;key;0\n",
        "time_s;name;value\n1.125;key;1\n1200.5;key;0\n",
        "time_s;name;value\n1,125;key;1,0\n1.200,5;key;0,0\n",
        "time_s\tname\tvalue\n1,125\tkey\tyes\n1 200,5\tkey\tno\n",
        "time_s,name,value\n1.125,key,1\n\"1,200.5\",key,0\n",
        "Bird \"4, day 2\n\nTime (s), Name ,VALUE\n1.125, key ,TRUE\n,,\n  \n1200.5,key,False\n\n",
        ",value,note,name,time_s\n,1,\"two\nlines\",key,1.125,\n,0,,key,1.2005e3\n",
    ];
    for text in variants {
        assert_eq!(parse_edges(text).unwrap(), clean, "{text:?}");
    }
    let utf16 = "\u{feff}time_s\tname\tvalue\n1.125\tkey\t1\n1200.5\tkey\t0\n".encode_utf16();
    let bytes: Vec<u8> = utf16.flat_map(u16::to_le_bytes).collect();
    assert_eq!(parse_edges(bytes).unwrap(), clean);
}

#[test]
fn errors_name_the_line_and_the_cause() {
    let cases: [(&[u8], &str); 12] = [
        (b"", ":1: found no header"),
        (b"title\ntime_s,name\n", ":2: the header lacks `value`"),
        (b"time_s,name,value,Name\n", ":1: more than one column"),
        (b"time_s,name,value\r\n\r\n1,a,1\r\nx,a,1", ":4: `time_s`"),
        (b"time_s,name,value\ninf,a,1", ":2: `time_s` is \"inf\""),
        (b"time_s,name,value\n,a,1", ":2: `time_s` is empty"),
        (b"time_s,name,value\n1,a,2", ":2: `value` is \"2\""),
        (b"time_s,name,value\n1,5,a,1", ":2: 4 cells under"),
        (b"time_s;name;value\n1.250;a;1", "separate thousands"),
        (b"time_s,name,value\n\"1,250\",a,1", "separate thousands"),
        (b"time_s,name,value\n1,\"a,1\n2,b,0\n", ":2: a quotation"),
        (b"time_s,name,value\n1,\xe9,1\n", ":2: this is not UTF-8"),
    ];
    for (bytes, expected) in cases {
        let error = parse_edges(bytes).unwrap_err().to_string();
        assert!(error.contains(expected), "{error:?} lacks {expected:?}");
    }
}

#[test]
fn missing_values_are_distinguished_from_zero() {
    let table = read_table("name,value,time_s\na,1,NA\nb,1,\nc\nd,1,0\n").unwrap();
    let time = table.require_column("time_s").unwrap();
    let times = table
        .rows()
        .map(|row| row.parse_optional_number(time).unwrap());
    assert_eq!(times.collect::<Vec<_>>(), [None, None, None, Some(0.0)]);
}

#[test]
fn an_oversize_file_is_refused() {
    let file = NamedTempFile::new().unwrap();
    file.as_file().set_len(MAX_FILE_BYTES + 1).unwrap();
    let error = CsvTable::read(file.path(), &["name"]).unwrap_err();
    assert!(error.to_string().contains("512 MiB"), "{error}");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn escaped_text_is_no_formula_and_reads_back(name in "['=+@a\",-]{1,5}") {
        let escaped = escape_formula(&name);
        prop_assert!(!escaped.starts_with(['=', '+', '-', '@']));
        let mut writer = csv::Writer::from_writer(Vec::new());
        writer.write_record(["time_s", "name", "value"]).unwrap();
        writer.write_record(["1", &escaped, "1"]).unwrap();
        prop_assert_eq!(&parse_edges(writer.into_inner().unwrap()).unwrap()[0].1, &name);
    }

    #[test]
    fn any_body_gives_finite_numbers_or_an_error(body in "[01é,.;\"\r\n -]{0,30}") {
        if let Ok(rows) = parse_edges(format!("time_s,name,value\n{body}")) {
            prop_assert!(rows.iter().all(|row| row.0.is_finite()));
        }
    }
}
