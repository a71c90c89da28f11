//! Tables with a fixed set of keys.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::shape::{At, Item, List, Map, Shape};
use crate::report::{Report, Span, choices, did_you_mean, quote};

/// Declares a table. A field's name is its key, its doc comment is the key's description, and `= required` marks a key
/// that must be there.
macro_rules! table {
    ($(#[$meta:meta])* $name:ident { $($(#[doc = $doc:literal])+ $key:ident: $shape:ty $(= $required:ident)?,)+ }) => {
        $(#[$meta])*
        #[derive(Default)]
        pub(crate) struct $name {
            $(pub(crate) $key: $crate::keys::table::Field<$shape>,)+
        }

        impl $crate::keys::table::Table for $name {
            const KEYS: &[$crate::keys::table::Key] = &[$($crate::keys::table::Key {
                name: stringify!($key),
                description: concat!($($doc),+),
                required: !stringify!($($required)?).is_empty(),
                schema: <$shape as $crate::keys::shape::Shape>::schema,
            }),+];

            fn slot(&mut self, key: &str) -> Option<&mut dyn $crate::keys::table::Slot> {
                match key {
                    $(stringify!($key) => Some(&mut self.$key),)+
                    _ => None,
                }
            }
        }
    };
}
pub(crate) use table;

pub(crate) trait Table: Default {
    const KEYS: &[Key];

    fn slot(&mut self, key: &str) -> Option<&mut dyn Slot>;
}

pub(crate) struct Key {
    pub(crate) name: &'static str,
    pub(crate) description: &'static str,
    pub(crate) required: bool,
    pub(crate) schema: fn() -> Value,
}

/// One key of a table. With a span and no value it was given wrongly, which has been reported and is no reason to
/// report it missing as well.
pub(crate) struct Field<S: Shape> {
    pub(crate) span: Option<Span>,
    pub(crate) value: Option<S::Value>,
}

impl<S: Shape> Default for Field<S> {
    fn default() -> Self {
        Self { span: None, value: None }
    }
}

impl<S: Shape> Field<S> {
    pub(crate) fn given(&self) -> bool {
        self.span.is_some()
    }

    pub(crate) fn is_wrong(&self) -> bool {
        self.given() && self.value.is_none()
    }

    pub(crate) fn located(self) -> Option<At<S::Value>> {
        Some(At { value: self.value?, span: self.span? })
    }

    pub(crate) fn or_default(self) -> S::Value
    where
        S::Value: Default,
    {
        self.value.unwrap_or_default()
    }
}

impl<S: Shape> Field<List<S>> {
    pub(crate) fn items(self) -> Vec<S::Value> {
        self.or_default().into_iter().map(|item| item.value).collect()
    }
}

impl<K: Shape<Value = String>, V: Shape> Field<Map<K, V>> {
    pub(crate) fn entries(self) -> BTreeMap<String, V::Value> {
        self.or_default().into_iter().map(|(key, item)| (key, item.value)).collect()
    }
}

/// A field of any shape.
pub(crate) trait Slot {
    fn fill(&mut self, item: Item<'_>, report: &mut Report<'_>);

    fn span(&mut self) -> &mut Option<Span>;
}

impl<S: Shape> Slot for Field<S> {
    fn fill(&mut self, item: Item<'_>, report: &mut Report<'_>) {
        *self = Self { span: Some(item.value.span()), value: S::read(item, report) };
    }

    fn span(&mut self) -> &mut Option<Span> {
        &mut self.span
    }
}

impl<T: Table> Shape for T {
    type Value = T;

    fn read(item: Item<'_>, report: &mut Report<'_>) -> Option<T> {
        let mut table = T::default();
        for (key, value) in item.table(report)? {
            match table.slot(key.get_ref()) {
                Some(slot) => slot.fill(Item { key: key.get_ref(), value }, report),
                None => unknown_key(&mut table, key.get_ref(), key.span(), report),
            }
        }
        for key in T::KEYS.iter().filter(|key| key.required) {
            if table.slot(key.name).is_some_and(|slot| slot.span().is_none()) {
                let message = format!("{} lacks the key `{}`", quote(item.key), key.name);
                report.error_with(&item.value.span(), message, format!("`{}`:{}", key.name, key.description));
            }
        }
        Some(table)
    }

    fn schema() -> Value {
        let property = |key: &Key| {
            let mut schema = (key.schema)();
            schema["description"] = json!(key.description.trim());
            (key.name.to_owned(), schema)
        };
        let properties: serde_json::Map<_, _> = T::KEYS.iter().map(property).collect();
        let required: Vec<_> = T::KEYS.iter().filter(|key| key.required).map(|key| key.name).collect();
        json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
    }
}

fn unknown_key<T: Table>(table: &mut T, key: &str, span: Span, report: &mut Report<'_>) {
    let known = T::KEYS.iter().map(|key| key.name);
    let help = if report.is_full() {
        None
    } else if let Some(home) = (report.home_of)(key) {
        let near = report.nearest(key, known).map(|near| format!("{} ", did_you_mean(near)));
        Some(format!("{}{} belongs under {home}", near.unwrap_or_default(), quote(key)))
    } else if let Some(near) = report.nearest(key, known.clone()) {
        if let Some(slot) = table.slot(near) {
            slot.span().get_or_insert(span.clone());
        }
        Some(did_you_mean(near))
    } else {
        choices(known).map(|choices| format!("the keys here are {choices}"))
    };
    report.add(Some(&span), format!("unknown key {}", quote(key)), help);
}
