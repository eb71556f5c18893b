//! The Rust types that a column can have, to and from Arrow.

use crate::{Pairs, Text};
use arrow::array::*;
use arrow::datatypes::*;
use std::sync::Arc;

/// A value that is present.
pub trait Value: Sized {
    fn build<'a>(values: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef
    where
        Self: 'a;
    /// None where the array has another type.
    fn read(array: &dyn Array) -> Option<Vec<Option<Self>>>;
}

/// A [`Value`], or an `Option` of one.
pub trait Cell: Sized {
    const NULLABLE: bool;
    type Value: Value;
    fn value(&self) -> Option<&Self::Value>;
    fn from_value(value: Option<Self::Value>) -> Option<Self>;

    fn data_type() -> DataType {
        Self::Value::build(std::iter::empty()).data_type().clone()
    }
}

impl<T: Value> Cell for T {
    const NULLABLE: bool = false;
    type Value = T;
    fn value(&self) -> Option<&T> {
        Some(self)
    }
    fn from_value(value: Option<T>) -> Option<Self> {
        value
    }
}

impl<T: Value> Cell for Option<T> {
    const NULLABLE: bool = true;
    type Value = T;
    fn value(&self) -> Option<&T> {
        self.as_ref()
    }
    fn from_value(value: Option<T>) -> Option<Self> {
        Some(value)
    }
}

macro_rules! plain_values {
    ($($type:ty => $array:ty),*) => {$(
        impl Value for $type {
            fn build<'a>(values: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef {
                Arc::new(values.map(|value| value.copied()).collect::<$array>())
            }
            fn read(array: &dyn Array) -> Option<Vec<Option<Self>>> {
                Some(array.as_any().downcast_ref::<$array>()?.iter().collect())
            }
        }
    )*};
}
plain_values!(bool => BooleanArray, i32 => Int32Array, i64 => Int64Array, f64 => Float64Array);

impl Value for Text {
    fn build<'a>(values: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef {
        Arc::new(values.collect::<StringArray>())
    }
    fn read(array: &dyn Array) -> Option<Vec<Option<Self>>> {
        let mut seen = foldhash::HashMap::<&str, Text>::default();
        let mut share = |text| seen.entry(text).or_insert_with(|| text.into()).clone();
        Some(array.as_string_opt::<i32>()?.iter().map(|text| text.map(&mut share)).collect())
    }
}

impl<T: Value> Value for Vec<T> {
    fn build<'a>(values: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef
    where
        T: 'a,
    {
        let lists: Vec<_> = values.collect();
        let items = T::build(lists.iter().copied().flatten().flatten().map(Some));
        let lengths =
            arrow::buffer::OffsetBuffer::from_lengths(lists.iter().map(|list| list.map_or(0, Vec::len)));
        let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
        Arc::new(ListArray::new(field, lengths, items, Some(lists.iter().map(Option::is_some).collect())))
    }
    fn read(array: &dyn Array) -> Option<Vec<Option<Self>>> {
        let list = |items: ArrayRef| T::read(&items)?.into_iter().collect();
        Some(array.as_list_opt::<i32>()?.iter().map(|items| items.and_then(list)).collect())
    }
}

impl Value for Pairs {
    fn build<'a>(values: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef {
        let names = MapFieldNames { entry: "key_value".into(), key: "key".into(), value: "value".into() };
        let mut maps = MapBuilder::new(Some(names), StringBuilder::new(), StringBuilder::new());
        for pairs in values {
            for (name, value) in pairs.into_iter().flatten() {
                maps.keys().append_value(name);
                maps.values().append_value(value);
            }
            maps.append(pairs.is_some()).expect("as many keys as values");
        }
        Arc::new(maps.finish())
    }
    fn read(array: &dyn Array) -> Option<Vec<Option<Self>>> {
        let pairs = |entries: StructArray| {
            let (names, values) =
                (entries.column(0).as_string_opt::<i32>()?, entries.column(1).as_string_opt::<i32>()?);
            names.iter().zip(values).map(|(name, value)| Some((name?.into(), value?.into()))).collect()
        };
        Some(array.as_map_opt()?.iter().map(|entries| entries.and_then(pairs)).collect())
    }
}
