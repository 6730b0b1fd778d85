//! Writes NWB's typed groups and dynamic tables as HDF5.
//!
//! Every typed object has the attributes `namespace`, `neurodata_type` and `object_id`.

use anyhow::Result;
use rust_hdf5::{H5Dataset, H5Group, H5Type, HBool, VarLenUnicode};

/// A type in one of NWB's schemas.
#[derive(Clone, Copy)]
pub(super) struct NeurodataType {
    namespace: &'static str,
    name: &'static str,
}

impl NeurodataType {
    pub(super) const FILE: Self = Self::new("core", "NWBFile");
    pub(super) const SUBJECT: Self = Self::new("core", "Subject");
    pub(super) const EVENTS_TABLE: Self = Self::new("core", "EventsTable");
    pub(super) const TIME_INTERVALS: Self = Self::new("core", "TimeIntervals");
    const TIMESTAMP_VECTOR: Self = Self::new("core", "TimestampVectorData");
    const DURATION_VECTOR: Self = Self::new("core", "DurationVectorData");
    const VECTOR: Self = Self::new("hdmf-common", "VectorData");
    const ELEMENT_IDENTIFIERS: Self = Self::new("hdmf-common", "ElementIdentifiers");

    const fn new(namespace: &'static str, name: &'static str) -> Self {
        Self { namespace, name }
    }

    /// Returns the name and value of each attribute of a new object of this type.
    pub(super) fn create_attributes(self) -> [(&'static str, String); 3] {
        [
            ("namespace", self.namespace.into()),
            ("neurodata_type", self.name.into()),
            ("object_id", uuid::Uuid::new_v4().to_string()),
        ]
    }
}

/// The cells of one column. An empty cell is NaN or an empty string.
#[derive(Debug, PartialEq)]
pub(super) enum ColumnData {
    /// The times of an events table, in seconds.
    Timestamps(Vec<f64>),
    /// The durations of an events table, in seconds.
    Durations(Vec<f64>),
    Numbers(Vec<f64>),
    Booleans(Vec<bool>),
    Strings(Vec<String>),
}

struct Column {
    name: String,
    description: String,
    data: ColumnData,
}

/// An NWB dynamic table, whose first column holds times.
pub(super) struct DynamicTable {
    name: &'static str,
    description: &'static str,
    columns: Vec<Column>,
}

impl DynamicTable {
    pub(super) fn new(name: &'static str, description: &'static str) -> Self {
        Self {
            name,
            description,
            columns: Vec::new(),
        }
    }

    /// Adds a column, unless all its cells are empty.
    ///
    /// Numbers that are all 0 or 1 are stored as booleans, unless `name` ends in `_time`.
    pub(super) fn add_column(&mut self, name: &str, description: &str, data: ColumnData) {
        let data = match data {
            ColumnData::Numbers(values) | ColumnData::Durations(values)
                if values.iter().all(|value| value.is_nan()) =>
            {
                return;
            }
            ColumnData::Strings(values) if values.iter().all(String::is_empty) => return,
            ColumnData::Numbers(values)
                if !name.ends_with("_time")
                    && values.iter().all(|&value| value == 0.0 || value == 1.0) =>
            {
                ColumnData::Booleans(values.iter().map(|&value| value == 1.0).collect())
            }
            data => data,
        };
        self.columns.push(Column {
            name: name.into(),
            description: description.into(),
            data,
        });
    }

    fn row_count(&self) -> usize {
        match self.columns.first().map(|column| &column.data) {
            Some(ColumnData::Timestamps(times) | ColumnData::Numbers(times)) => times.len(),
            _ => 0,
        }
    }

    /// Writes the table as a group of `table_type` in `parent`, unless it has no rows.
    pub(super) fn write(&self, parent: &H5Group, table_type: NeurodataType) -> Result<()> {
        let row_count = self.row_count();
        if row_count == 0 {
            return Ok(());
        }
        let group = create_typed_group(parent, self.name, table_type)?;
        group.set_attr_string("description", self.description)?;
        let column_names: Vec<_> = self
            .columns
            .iter()
            .map(|column| column.name.as_str())
            .collect();
        group.set_attr_string_array("colnames", &column_names)?;

        let row_ids: Vec<_> = (0..row_count as i64).collect();
        let id_dataset = write_vector(&group, "id", &row_ids)?;
        set_dataset_type(&id_dataset, NeurodataType::ELEMENT_IDENTIFIERS)?;
        for column in &self.columns {
            column.write(&group)?;
        }
        Ok(())
    }
}

impl Column {
    fn write(&self, table: &H5Group) -> Result<()> {
        let dataset = match &self.data {
            ColumnData::Timestamps(values)
            | ColumnData::Durations(values)
            | ColumnData::Numbers(values) => write_vector(table, &self.name, values)?,
            ColumnData::Booleans(values) => {
                let values: Vec<_> = values.iter().copied().map(HBool::from).collect();
                write_vector(table, &self.name, &values)?
            }
            ColumnData::Strings(values) => {
                let values: Vec<_> = values.iter().map(String::as_str).collect();
                table.write_vlen_strings(&self.name, &values)?
            }
        };
        let (column_type, unit) = match self.data {
            ColumnData::Timestamps(_) => (NeurodataType::TIMESTAMP_VECTOR, Some("seconds")),
            ColumnData::Durations(_) => (NeurodataType::DURATION_VECTOR, Some("seconds")),
            _ => (NeurodataType::VECTOR, None),
        };
        set_dataset_type(&dataset, column_type)?;
        set_dataset_attribute(&dataset, "description", &self.description)?;
        if let Some(unit) = unit {
            set_dataset_attribute(&dataset, "unit", unit)?;
        }
        Ok(())
    }
}

/// Creates the group `name` in `parent`, with the attributes of `group_type`.
pub(super) fn create_typed_group(
    parent: &H5Group,
    name: &str,
    group_type: NeurodataType,
) -> Result<H5Group> {
    let group = parent.create_group(name)?;
    for (attribute, value) in group_type.create_attributes() {
        group.set_attr_string(attribute, &value)?;
    }
    Ok(group)
}

/// Writes `value` as the scalar dataset `name` in `group`.
pub(super) fn write_string(group: &H5Group, name: &str, value: &str) -> Result<()> {
    group.write_vlen_strings_nd(name, &[value], &[])?;
    Ok(())
}

fn write_vector<T: H5Type>(group: &H5Group, name: &str, values: &[T]) -> Result<H5Dataset> {
    let dataset = group
        .new_dataset::<T>()
        .shape([values.len() as u64])
        .create(name)?;
    dataset.write_raw(values)?;
    Ok(dataset)
}

fn set_dataset_type(dataset: &H5Dataset, dataset_type: NeurodataType) -> Result<()> {
    for (attribute, value) in dataset_type.create_attributes() {
        set_dataset_attribute(dataset, attribute, &value)?;
    }
    Ok(())
}

fn set_dataset_attribute(dataset: &H5Dataset, name: &str, value: &str) -> Result<()> {
    let attribute = dataset.new_attr::<VarLenUnicode>().shape(()).create(name)?;
    attribute.write_string(value)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn binary_columns_become_booleans_and_empty_columns_are_omitted() {
        let mut table = DynamicTable::new("trials", "");
        table.add_column("start_time", "", ColumnData::Numbers(vec![0.0, 1.0]));
        table.add_column("latency", "", ColumnData::Numbers(vec![f64::NAN; 2]));
        table.add_column("rewarded", "", ColumnData::Numbers(vec![0.0, 1.0]));
        assert_eq!(table.row_count(), 2);
        assert_eq!(table.columns.len(), 2);
        assert_eq!(
            table.columns[1].data,
            ColumnData::Booleans(vec![false, true])
        );
    }
}
