//! Splits a data file into sessions, without holding the whole file in memory.
//!
//! MED-PC has two layouts. The *annotated* layout labels each header field, array and row. The
//! *stripped* layout has one unlabelled value on each line, and writes a long session as several
//! blocks, between which other boxes' blocks may come.

use super::decimal::Decimal;
use super::line_reader::LineReader;
use super::session::{ARRAY_NAMES, MedPcSession, RawArray, parse_array_name};
use anyhow::{Context, Result, ensure};
use chrono::{NaiveDate, NaiveDateTime, NaiveTime};
use indexmap::IndexMap;
use itertools::Itertools;
use std::fs::File;
use std::path::Path;

/// The limit on an array's length. MED-PC's own limit is a million.
const MAX_ARRAY_LENGTH: usize = 20_000_000;
/// The limit on sessions that await another block, which is more boxes than one PC runs.
const MAX_PENDING_SESSIONS: usize = 64;
/// The limit on sessions in a batch, however few values they have.
const MAX_BATCH_SESSIONS: usize = 1000;

/// The indices of the lines of a stripped block's header. A date or a time takes three lines.
mod stripped_header {
    pub(super) const START_DATE: usize = 0;
    pub(super) const END_DATE: usize = 3;
    pub(super) const SUBJECT: usize = 6;
    pub(super) const EXPERIMENT: usize = 7;
    pub(super) const GROUP: usize = 8;
    pub(super) const BOX: usize = 9;
    pub(super) const START_TIME: usize = 10;
    pub(super) const END_TIME: usize = 13;
    pub(super) const ARRAY_COUNT: usize = 17;
    pub(super) const LINE_COUNT: usize = 18;
}

/// A reader of the sessions in a data file.
pub(super) struct DataFileReader {
    lines: LineReader,
    is_stripped: bool,
    /// The latest stripped session of each box, oldest first, which a later block may continue.
    pending_sessions: Vec<MedPcSession>,
}

/// The text of a header field, with its line number for error messages.
#[derive(Default)]
struct Field {
    line_number: usize,
    text: String,
}

/// The fields of an annotated header, by their labels in lower case.
type LabelledFields = IndexMap<String, Field>;

impl DataFileReader {
    /// Opens the file at `path`. Fails if it is unreadable or has neither layout.
    pub(super) fn open(path: &Path) -> Result<Self> {
        let file_name = path.display().to_string();
        let file = File::open(path).with_context(|| format!("cannot read {file_name}"))?;
        Self::new(LineReader::new(file_name.into(), file)?)
    }

    fn new(mut lines: LineReader) -> Result<Self> {
        // A stripped file starts with the number of a month.
        let is_stripped = lines.line.parse::<u8>().is_ok();
        while !is_stripped && !is_session_start(&lines.line) {
            ensure!(
                !lines.is_at_end,
                "{} is not a MED-PC file: it has no Start Date",
                lines.file_name
            );
            lines.advance()?;
        }
        Ok(Self {
            lines,
            is_stripped,
            pending_sessions: Vec::new(),
        })
    }

    /// Reads sessions until they hold about `value_limit` values. An empty batch ends the file.
    pub(super) fn read_batch(&mut self, value_limit: usize) -> Result<Vec<MedPcSession>> {
        let session_overhead = value_limit / MAX_BATCH_SESSIONS;
        let mut sessions = Vec::new();
        let mut batch_size = 0;
        while batch_size < value_limit
            && let Some(session) = self.read_session()?
        {
            batch_size += session.count_values() + session_overhead;
            sessions.push(session);
        }
        Ok(sessions)
    }

    /// Returns the next complete session, or `None` at the end of the file.
    pub(super) fn read_session(&mut self) -> Result<Option<MedPcSession>> {
        while !self.lines.is_at_end {
            if !self.is_stripped {
                return self.read_annotated_session().map(Some);
            }
            if let Some(completed) = self.read_stripped_block()? {
                return Ok(Some(completed));
            }
        }
        if self.pending_sessions.is_empty() {
            return Ok(None);
        }
        Ok(Some(self.pending_sessions.remove(0)))
    }

    /// Creates an empty session that starts at the current line.
    fn create_session(&self) -> MedPcSession {
        MedPcSession {
            file_name: self.lines.file_name.clone(),
            line_number: self.lines.line_number,
            ..MedPcSession::default()
        }
    }

    fn read_annotated_session(&mut self) -> Result<MedPcSession> {
        let mut session = self.create_session();
        let mut fields = LabelledFields::new();
        while !self.lines.is_at_end && (fields.is_empty() || !is_session_start(&self.lines.line)) {
            self.parse_annotated_line(&mut session, &mut fields)?;
            self.lines.advance()?;
            self.lines.skip_blank_lines()?;
        }

        let (Some(date), Some(time)) = (fields.get("start date"), fields.get("start time")) else {
            return Err(session.make_error(session.line_number, "there is no Start Time"));
        };
        session.started_at = self.parse_date_time(date, time)?;
        if let Some(date) = fields.get("end date")
            && let Some(time) = fields.get("end time")
        {
            session.ended_at = Some(self.parse_date_time(date, time)?);
        }
        session.subject = fields.swap_remove("subject").unwrap_or_default().text;
        session.experiment = fields.swap_remove("experiment").unwrap_or_default().text;
        session.group = fields.swap_remove("group").unwrap_or_default().text;
        session.chamber = fields.swap_remove("box").unwrap_or_default().text;
        session.program = fields.swap_remove("msn").unwrap_or_default().text;
        Ok(session)
    }

    /// Adds the current line to the arrays of `session`, or to `fields` if it is a header field.
    fn parse_annotated_line(
        &self,
        session: &mut MedPcSession,
        fields: &mut LabelledFields,
    ) -> Result<()> {
        let line_number = self.lines.line_number;
        let Some((label, content)) = self.lines.line.split_once(':') else {
            let message = "expected a heading or a row, but there is no colon";
            return Err(self.lines.make_error(line_number, message));
        };

        if let Ok(index) = label.parse::<usize>() {
            let Some((name, array)) = session.arrays.last_mut() else {
                return Err(self
                    .lines
                    .make_error(line_number, "this row belongs to no array"));
            };
            let expected_index = array.value_count;
            if index != expected_index {
                let message = format!(
                    "this row starts at {name}({index}), but {name}({expected_index}) comes next"
                );
                return Err(self.lines.make_error(line_number, message));
            }
            if index >= MAX_ARRAY_LENGTH {
                return Err(self.make_array_length_error(line_number));
            }
            array.push_row(line_number, content);
        } else if let Some(name) = parse_array_name(label) {
            let mut array = RawArray::default();
            array.push_row(line_number, content);
            if session.arrays.insert(name, array).is_some() {
                let message = format!("{name} comes twice in one session");
                return Err(self.lines.make_error(line_number, message));
            }
        } else {
            let text = content.trim().to_owned();
            fields.insert(label.to_lowercase(), Field { line_number, text });
        }
        Ok(())
    }

    /// Reads one stripped block, and returns the pending session that it displaces, if any.
    fn read_stripped_block(&mut self) -> Result<Option<MedPcSession>> {
        use stripped_header::*;

        let mut session = self.create_session();
        let block_start = session.line_number;
        let header = self.read_fields(block_start, LINE_COUNT)?;
        session.started_at = self.parse_stripped_date_time(&header, START_DATE, START_TIME)?;
        let ended_at = self.parse_stripped_date_time(&header, END_DATE, END_TIME)?;
        session.subject = header[SUBJECT].text.clone();
        session.experiment = header[EXPERIMENT].text.clone();
        session.group = header[GROUP].text.clone();
        session.chamber = header[BOX].text.clone();

        let mut completed = None;
        if let Some(pending) = self.take_pending_session(&session.chamber) {
            let is_continued = pending.subject == session.subject
                && pending.chamber == session.chamber
                && pending.started_at == session.started_at;
            if is_continued {
                session = pending;
            } else {
                completed = Some(pending);
            }
        }
        // A block that was written while the session was running has an end time of 0:0:0.
        session.ended_at = if ended_at.time() == NaiveTime::MIN {
            None
        } else {
            Some(ended_at)
        };

        self.read_stripped_arrays(block_start, &header[ARRAY_COUNT], &mut session)?;
        self.pending_sessions.push(session);
        self.lines.skip_blank_lines()?;
        Ok(completed)
    }

    /// Removes the pending session of `chamber`, or else the oldest if too many are pending.
    fn take_pending_session(&mut self, chamber: &str) -> Option<MedPcSession> {
        let pending = &mut self.pending_sessions;
        match pending
            .iter()
            .position(|session| session.chamber == chamber)
        {
            Some(index) => Some(pending.remove(index)),
            None if pending.len() >= MAX_PENDING_SESSIONS => Some(pending.remove(0)),
            None => None,
        }
    }

    /// Reads the lengths of a block's arrays, and then appends their values to `session`.
    fn read_stripped_arrays(
        &mut self,
        block_start: usize,
        array_count_field: &Field,
        session: &mut MedPcSession,
    ) -> Result<()> {
        // One variant has the number of decimal places here, as in `.3`, and then every variable.
        let line = &self.lines.line;
        let array_count = if line.contains(['.', ',']) && Decimal::parse(line).is_some() {
            self.lines.advance()?;
            ARRAY_NAMES.count()
        } else {
            self.parse_count(array_count_field)?
        };
        let length_fields = self.read_fields(block_start, array_count)?;
        for (name, length_field) in ARRAY_NAMES.zip(&length_fields) {
            let length = self.parse_count(length_field)?;
            let array = session.arrays.entry(name).or_default();
            self.read_lines(block_start, length, |line_number, text| {
                array.push_row(line_number, text)
            })?;
        }
        Ok(())
    }

    /// Reads the next `line_count` lines of the block that starts on line `block_start`.
    fn read_fields(&mut self, block_start: usize, line_count: usize) -> Result<Vec<Field>> {
        let mut fields = Vec::new();
        self.read_lines(block_start, line_count, |line_number, text| {
            fields.push(Field {
                line_number,
                text: text.to_owned(),
            });
        })?;
        Ok(fields)
    }

    /// Passes the number and text of each of the next `line_count` lines to `handle_line`.
    ///
    /// Fails, citing line `block_start`, if the file ends first or the last of the lines is blank.
    fn read_lines(
        &mut self,
        block_start: usize,
        line_count: usize,
        mut handle_line: impl FnMut(usize, &str),
    ) -> Result<()> {
        for remaining_count in (0..line_count).rev() {
            if self.lines.is_at_end || (remaining_count == 0 && self.lines.is_blank()) {
                let message = "the block that starts here is cut short";
                return Err(self.lines.make_error(block_start, message));
            }
            handle_line(self.lines.line_number, &self.lines.line);
            self.lines.advance()?;
        }
        Ok(())
    }

    fn parse_count(&self, field: &Field) -> Result<usize> {
        match field.text.parse() {
            Ok(count) if count <= MAX_ARRAY_LENGTH => Ok(count),
            Ok(_) => Err(self.make_array_length_error(field.line_number)),
            Err(_) => Err(self
                .lines
                .make_error(field.line_number, "expected a count of values")),
        }
    }

    /// Parses the three lines of `header` from `date_index` and the three from `time_index`.
    fn parse_stripped_date_time(
        &self,
        header: &[Field],
        date_index: usize,
        time_index: usize,
    ) -> Result<NaiveDateTime> {
        let date = join_fields(&header[date_index..date_index + 3], "/");
        let time = join_fields(&header[time_index..time_index + 3], ":");
        self.parse_date_time(&date, &time)
    }

    fn parse_date_time(&self, date_field: &Field, time_field: &Field) -> Result<NaiveDateTime> {
        let date = NaiveDate::parse_from_str(&date_field.text, "%m/%d/%y")
            .or_else(|_| NaiveDate::parse_from_str(&date_field.text, "%m/%d/%Y"))
            .map_err(|_| self.make_field_error(date_field, "a date as month/day/year"))?;
        let time = NaiveTime::parse_from_str(&time_field.text, "%H:%M:%S")
            .map_err(|_| self.make_field_error(time_field, "a time as hours:minutes:seconds"))?;
        Ok(date.and_time(time))
    }

    fn make_field_error(&self, field: &Field, expected: &str) -> anyhow::Error {
        let message = format!("`{}` is not {expected}", field.text.escape_debug());
        self.lines.make_error(field.line_number, message)
    }

    fn make_array_length_error(&self, line_number: usize) -> anyhow::Error {
        let message = format!("an array can have at most {MAX_ARRAY_LENGTH} values");
        self.lines.make_error(line_number, message)
    }
}

/// Joins `fields`, which must not be empty, into one that has the line number of the first.
fn join_fields(fields: &[Field], separator: &str) -> Field {
    Field {
        line_number: fields[0].line_number,
        text: fields.iter().map(|field| &field.text).join(separator),
    }
}

/// Returns whether `line` is the first line of an annotated session.
fn is_session_start(line: &str) -> bool {
    const LABEL: &str = "start date:";
    line.get(..LABEL.len())
        .is_some_and(|label| label.eq_ignore_ascii_case(LABEL))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Cursor;

    fn read_sessions(text: &str) -> Result<Vec<MedPcSession>> {
        let lines = LineReader::new("data.txt".into(), Cursor::new(text.to_owned()))?;
        DataFileReader::new(lines)?.read_batch(1000)
    }

    #[test]
    fn reads_an_annotated_session() {
        let text = "Start Date: 01/04/27\nSubject: R1\nStart Time: 9:30:00\nA:\n0: 1 2\n2: 3\n";
        let sessions = read_sessions(text).unwrap();
        assert_eq!(sessions[0].subject, "R1");
        assert_eq!(sessions[0].started_at.to_string(), "2027-01-04 09:30:00");
        assert_eq!(sessions[0].count_values(), 3);

        let error = read_sessions(&text.replace("2: 3", "5: 3")).unwrap_err();
        assert_eq!(
            error.to_string(),
            "data.txt:6: this row starts at A(5), but A(2) comes next"
        );
    }

    #[test]
    fn joins_the_stripped_blocks_of_one_session() {
        let first_block = "1 4 27 1 4 27 R1 0 0 3 9 30 0 0 0 0 0 1 2 7 8";
        let last_block = "1 4 27 1 4 27 R1 0 0 3 9 30 0 9 31 0 0 1 1 9";
        let text = format!("{first_block} {last_block}").replace(' ', "\n");
        let sessions = read_sessions(&text).unwrap();
        assert_eq!(sessions.len(), 1);
        assert_eq!(sessions[0].count_values(), 3);
        assert_eq!(sessions[0].duration().unwrap().as_secs_f64(), 60.0);
    }
}
