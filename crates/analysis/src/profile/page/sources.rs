//! The source text that a page may show. A program names its own source files, and it may be a stranger's, so a name
//! alone never opens a file.

use std::collections::HashMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

/// Larger files are not looked into.
const MOST_BYTES: u64 = 64 << 20;

/// Where a [page](crate::Profile::html_with) finds the text of a program's source lines. By default, nowhere.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    texts: HashMap<String, String>,
    /// Each with whether the user has named it.
    places: Vec<(PathBuf, bool)>,
}

impl Sources {
    /// Gives the text of the file that the program's lines call `name`.
    pub fn text(mut self, name: impl Into<String>, text: impl Into<String>) -> Self {
        self.texts.insert(name.into(), text.into());
        self
    }

    /// Admits a file, or any `.py` or `.hasm` file within a folder. It serves the lines whose path ends like its own.
    pub fn place(mut self, path: impl AsRef<Path>) -> std::io::Result<Self> {
        self.places.push((fs::canonicalize(path)?, true));
        Ok(self)
    }

    /// Admits the file of a program in assembly. Within its folder and the current one, it also admits a `.py` file that
    /// imports NKI and defines the kernel which the program says that it defines.
    pub fn near(mut self, program: impl AsRef<Path>, is_assembly: bool) -> Self {
        let (program, current) = (fs::canonicalize(program).ok(), fs::canonicalize(".").ok());
        let folder = program.as_deref().and_then(Path::parent).map(Path::to_owned);
        self.places.extend(program.filter(|_| is_assembly).map(|it| (it, true)));
        self.places.extend(folder.into_iter().chain(current).map(|it| (it, false)));
        self
    }

    /// The text of a file that a program names, together with the `kernels` that it names in it.
    pub(super) fn find(&self, name: &str, kernels: &[&str]) -> Option<String> {
        // The program may have been compiled in another folder, or on another machine.
        let parts = Path::new(name).components().rev().map_while(|it| matches!(it, Component::Normal(_)).then_some(it));
        let mut parts = Vec::from_iter(parts.take(16));
        parts.reverse();
        let within = |(place, is_named): &(PathBuf, bool)| {
            if place.is_file() {
                return (place.file_name() == Path::new(name).file_name()).then(|| read(place))?;
            }
            let endings = (0..parts.len()).map(|skipped| place.join(PathBuf::from_iter(&parts[skipped..])));
            let mut paths =
                endings.filter_map(|path| fs::canonicalize(path).ok()).filter(|path| path.starts_with(place));
            paths.find_map(|path| match path.extension()?.to_str()? {
                "py" | "hasm" if *is_named => read(&path),
                "py" => read(&path).filter(|text| is_kernel(text, kernels)),
                _ => None,
            })
        };
        self.texts.get(name).cloned().or_else(|| self.places.iter().find_map(within))
    }
}

fn read(path: &Path) -> Option<String> {
    fs::metadata(path).ok().filter(|it| it.is_file() && it.len() <= MOST_BYTES)?;
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).trim_start_matches('\u{feff}').into())
}

fn is_kernel(text: &str, kernels: &[&str]) -> bool {
    let lines =
        || text.lines().map(|line| Vec::from_iter(line.split([' ', '.', ',', '(']).filter(|it| !it.is_empty())));
    let is_named = |function: &str| kernels.iter().any(|kernel| kernel.rsplit('.').next() == Some(function));
    lines().any(|words| matches!(words[..], ["import" | "from", ..]) && words.contains(&"nki"))
        && lines().any(|words| matches!(words[..], ["def", function, ..] if is_named(function)))
}
