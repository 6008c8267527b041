//! What a path's ending says, and how a tensor's name becomes a file's.

use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Container {
    Npy,
    Npz,
    Safetensors,
}

impl Container {
    pub fn of(path: &Path) -> Option<Self> {
        if path.to_string_lossy().ends_with(std::path::is_separator) {
            return None;
        }
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "npy" => Some(Self::Npy),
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

/// A tensor's name in an `.npz`: its own, unless unpacking the archive could then leave the folder.
pub(crate) fn npz_key(name: &str) -> String {
    let is_harmful = name.contains(char::is_control) || name.split(['/', '\\']).any(|part| part == "..");
    if is_harmful { escaped(name) } else { name.to_owned() }
}

/// A file's name without `.npy`, in any letter case.
pub(crate) fn npy_stem(file: &str) -> Option<&str> {
    file.rsplit_once('.').filter(|(_, ending)| ending.eq_ignore_ascii_case("npy")).map(|(stem, _)| stem)
}
