//! What a path's ending says, and how a tensor's name becomes a file's.

use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Container {
    Npz,
    Safetensors,
}

impl Container {
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "npz" => Some(Self::Npz),
            "safetensors" => Some(Self::Safetensors),
            _ => None,
        }
    }
}

/// A tensor's name with `%XX` for each character that could lead out of a folder or control a terminal.
pub(crate) fn escaped(name: &str) -> String {
    let mut escaped = String::with_capacity(name.len());
    for character in name.chars() {
        if character.is_control() || matches!(character, '/' | '\\') || cfg!(windows) && character == ':' {
            escaped += &format!("%{:02X}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// A file's name without `.npy`, in any letter case.
pub(crate) fn npy_stem(file: &str) -> Option<&str> {
    file.rsplit_once('.').filter(|(_, ending)| ending.eq_ignore_ascii_case("npy")).map(|(stem, _)| stem)
}
