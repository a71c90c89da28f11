//! What a value must look like, and the shapes that hold other values.

use std::marker::PhantomData;

use serde_json::{Value, json};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::report::{Report, Span, quote};

pub(crate) trait Shape {
    type Value;

    /// `None` only for a mistake that has been reported.
    fn read(item: Item<'_>, report: &mut Report<'_>) -> Option<Self::Value>;

    fn schema() -> Value;
}

/// A value of the document, and the key that messages call it by.
#[derive(Clone, Copy)]
pub(crate) struct Item<'a> {
    pub(crate) key: &'a str,
    pub(crate) value: &'a Spanned<DeValue<'a>>,
}

impl<'a> Item<'a> {
    /// Reports that the value is not what was `wanted`.
    pub(crate) fn reject<T>(self, wanted: &str, help: Option<String>, report: &mut Report<'_>) -> Option<T> {
        let span = self.value.span();
        let found = match self.value.get_ref() {
            DeValue::Table(_) => "a table".to_owned(),
            DeValue::Array(items) if items.iter().any(|item| item.get_ref().is_table()) => {
                "a list of tables".to_owned()
            }
            _ => report.written(&span),
        };
        report.add(Some(&span), format!("{} must be {wanted}, not {found}", quote(self.key)), help);
        None
    }

    pub(crate) fn table(self, report: &mut Report<'_>) -> Option<&'a DeTable<'a>> {
        let value = self.value.get_ref();
        value.as_table().or_else(|| {
            let header = report.written(&self.value.span());
            let help = header.starts_with("`[[").then(|| "its header takes single brackets".to_owned());
            self.reject("a table", help, report)
        })
    }

    fn located<S: Shape>(self, report: &mut Report<'_>) -> Option<At<S::Value>> {
        Some(At { value: S::read(self, report)?, span: self.value.span() })
    }
}

/// A value and where it was written.
pub(crate) struct At<T> {
    pub(crate) value: T,
    pub(crate) span: Span,
}

/// An array. Items that are wrong are left out, so that the others are still looked at.
pub(crate) struct List<S>(PhantomData<S>);

impl<S: Shape> Shape for List<S> {
    type Value = Vec<At<S::Value>>;

    fn read(item: Item<'_>, report: &mut Report<'_>) -> Option<Self::Value> {
        let help = match item.value.get_ref() {
            DeValue::Array(values) => {
                let mut items = Vec::with_capacity(values.len());
                items.extend(values.iter().filter_map(|value| Item { value, ..item }.located::<S>(report)));
                return Some(items);
            }
            DeValue::Table(_) => "the header of each table in a list takes double brackets".to_owned(),
            _ => format!("write `[{}]`", report.written(&item.value.span()).trim_matches('`')),
        };
        item.reject("a list", Some(help), report)
    }

    fn schema() -> Value {
        json!({"type": "array", "items": S::schema()})
    }
}

/// An array, or a single item without the brackets.
pub(crate) struct OneOrList<S>(PhantomData<S>);

impl<S: Shape> Shape for OneOrList<S> {
    type Value = Vec<At<S::Value>>;

    fn read(item: Item<'_>, report: &mut Report<'_>) -> Option<Self::Value> {
        if item.value.get_ref().is_array() {
            List::<S>::read(item, report)
        } else {
            Some(vec![item.located::<S>(report)?])
        }
    }

    fn schema() -> Value {
        json!({"anyOf": [S::schema(), List::<S>::schema()]})
    }
}

/// A table whose keys are the user's to choose.
pub(crate) struct Map<K, V>(PhantomData<(K, V)>);

impl<K: Shape, V: Shape> Shape for Map<K, V> {
    type Value = Vec<(K::Value, At<V::Value>)>;

    fn read(item: Item<'_>, report: &mut Report<'_>) -> Option<Self::Value> {
        let entries = item.table(report)?.iter().filter_map(|(key, value)| {
            let as_value = Spanned::new(key.span(), DeValue::String(key.get_ref().clone()));
            let name = K::read(Item { value: &as_value, ..item }, report);
            name.zip(Item { key: key.get_ref(), value }.located::<V>(report))
        });
        Some(entries.collect())
    }

    fn schema() -> Value {
        json!({"type": "object", "propertyNames": K::schema(), "additionalProperties": V::schema()})
    }
}
