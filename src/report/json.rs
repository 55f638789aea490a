//! JSON for reports of any size. A tree of values takes twenty times the memory of its text, so each entry of a long
//! list is turned into text at once.

use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

pub type Text = Box<RawValue>;

pub fn text(value: impl Serialize) -> Text {
    to_raw_value(&value).expect("a report is plain data")
}

/// The fields of an object, and one more with this name and this value.
pub struct With<T>(pub Value, pub &'static str, pub T);

impl<T: Serialize> Serialize for With<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        for (name, value) in self.0.as_object().into_iter().flatten() {
            map.serialize_entry(name, value)?;
        }
        map.serialize_entry(self.1, &self.2)?;
        map.end()
    }
}

/// A whole document, on one line.
pub fn line(value: impl Serialize) -> Vec<u8> {
    let mut bytes = serde_json::to_vec(&value).expect("a report is plain data");
    bytes.push(b'\n');
    bytes
}
