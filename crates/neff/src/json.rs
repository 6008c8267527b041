//! JSON members, parsed straight into typed structs.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::error::{Result, ensure, error};
use crate::{Archive, limits};

pub(crate) fn parse<'a, T: Deserialize<'a>>(archive: &'a Archive, name: &str) -> Result<T> {
    serde_json::from_str(text(archive, name)?).map_err(|cause| error!("{name}: bad JSON: {cause}"))
}

pub(crate) fn text<'a>(archive: &'a Archive, name: &str) -> Result<&'a str> {
    let text = str::from_utf8(archive.require(name)?).map_err(|_| error!("{name}: the JSON is not UTF-8 text"))?;
    let limit = limits::JSON_DEPTH;
    let too_deep = may_be_too_deep(text.as_bytes()) && depth(text.as_bytes()) > limit;
    ensure!(!too_deep, "{name}: the JSON is nested more than {limit} levels deep");
    Ok(text.trim_start_matches('\u{feff}'))
}

/// A first look that vectorises, since engine files run to tens of megabytes. It takes no notice of strings.
fn may_be_too_deep(text: &[u8]) -> bool {
    // Square and curly brackets differ in one bit.
    let change = |byte: &u8| i8::from(byte | 0x20 == b'{') - i8::from(byte | 0x20 == b'}');
    let (chunks, _) = text.as_chunks::<64>();
    let mut depth = 0isize;
    chunks.iter().any(|chunk| {
        depth += isize::from(chunk.iter().map(change).fold(0, i8::wrapping_add));
        depth > (limits::JSON_DEPTH - 64) as isize
    })
}

/// The deepest nesting, counted until it passes the limit.
fn depth(text: &[u8]) -> usize {
    let (mut depth, mut deepest, mut quoted) = (0usize, 0, false);
    let mut bytes = text.iter();
    while let Some(byte) = bytes.next().filter(|_| deepest <= limits::JSON_DEPTH) {
        match byte {
            b'"' => quoted = !quoted,
            b'\\' => drop(bytes.next()),
            b'[' | b'{' if !quoted => depth += 1,
            b']' | b'}' if !quoted => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

/// An object keyed by name, in which a key that starts with `#` is a comment.
pub(crate) fn uncommented<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    from: D,
) -> Result<BTreeMap<String, T>, D::Error> {
    struct Entries<T>(BTreeMap<String, T>);

    impl<'de, T: Deserialize<'de>> Visitor<'de> for Entries<T> {
        type Value = BTreeMap<String, T>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object keyed by name")
        }

        fn visit_unit<E>(self) -> Result<Self::Value, E> {
            Ok(self.0)
        }

        fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self::Value, A::Error> {
            while let Some(key) = map.next_key::<String>()? {
                if key.starts_with('#') {
                    map.next_value::<IgnoredAny>()?;
                } else {
                    self.0.insert(key, map.next_value()?);
                }
            }
            Ok(self.0)
        }
    }

    from.deserialize_any(Entries(BTreeMap::new()))
}
