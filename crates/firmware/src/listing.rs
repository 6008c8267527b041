//! Disassembles an image of a library, or a bare one.

use std::fmt::Write;
use std::path::Path;

use serde::Serialize;

use crate::analysis::Analysis;
use crate::layout::{self, Boot};
use crate::xtensa::{Code, Coverage, Flow};
use crate::{Core, Error, Library, carve, library};

/// What to disassemble. By default that is whatever the vectors, the dispatch and the jump tables lead to.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ListingOptions {
    /// The variant of a library's firmware, such as `PERF`. By default, the one with the most strings.
    pub variant: Option<String>,
    /// The address of a bare image. By default it is inferred from the boot trampoline, or is 0.
    pub base: Option<u32>,
    /// Addresses to start from, instead of the usual ones.
    pub entries: Vec<u32>,
    /// Decode every byte in order, instead of following control flow.
    pub sweep: bool,
}

/// The instructions of an image, and how much of it they cover.
#[derive(Debug, Serialize)]
pub struct Listing {
    pub(crate) image: String,
    pub(crate) base: u32,
    pub(crate) coverage: Coverage,
    pub(crate) instructions: Vec<Line>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Line {
    pub address: u32,
    pub length: usize,
    /// In hex, in the order of the file.
    pub bytes: String,
    pub text: String,
}

impl Listing {
    /// Disassembles a file that holds nothing but code, as [`Library::extract`] writes them.
    pub fn of_image(path: impl AsRef<Path>, options: &ListingOptions) -> Result<Self, Error> {
        let path = path.as_ref();
        let bytes = library::read(path)?;
        if carve::is_container(&bytes) {
            return Err(Library::open(path)?.lacks("many images, so name one as GENERATION/ENGINE"));
        }
        if bytes.is_empty() {
            return Err(Error::Format { path: path.into(), cause: "the file is empty".into() });
        }
        let base = options.base.or_else(|| Boot::read(&bytes).map(|boot| boot.base)).unwrap_or(0);
        let code = Code { bytes: &bytes, base };
        Self::new(path.display().to_string(), code, layout::roots(code), options)
    }

    fn new(image: String, code: Code, roots: Vec<u32>, options: &ListingOptions) -> Result<Self, Error> {
        if let Some(entry) = options.entries.iter().find(|entry| code.offset(**entry).is_none()) {
            let (first, last) = (code.base, code.address(code.bytes.len() - 1));
            return Err(Error::Choice(format!("{entry:#x} is outside {image}, which spans {first:#x} to {last:#x}")));
        }
        let roots = if options.entries.is_empty() { roots } else { options.entries.clone() };
        let flow = if options.sweep { Flow::sweep(code) } else { Flow::follow(code, roots) };
        let lines = flow.instructions().map(|(offset, instruction)| Line {
            address: instruction.address,
            length: instruction.length,
            bytes: hex(&code.bytes[offset..offset + instruction.length]),
            text: instruction.to_string(),
        });
        Ok(Self { image, base: code.base, coverage: flow.coverage(), instructions: lines.collect() })
    }
}

impl Library {
    /// Disassembles the code of one core.
    pub fn disassemble(&self, core: Core, options: &ListingOptions) -> Result<Listing, Error> {
        let analysis = Analysis::new(self.firmware(core)?);
        let with_code = || analysis.builds.iter().filter(|build| build.code_region.is_some());
        let build = match &options.variant {
            Some(name) => with_code().find(|build| build.variant.to_string().eq_ignore_ascii_case(name)),
            None => with_code().max_by_key(|build| build.variant.detail()),
        };
        let Some(build) = build else {
            let choices: Vec<_> = with_code().map(|build| build.variant.to_string()).collect();
            return Err(Error::Choice(match &options.variant {
                Some(name) if !choices.is_empty() => {
                    format!("{core} has no variant `{name}`; the choices are {}", choices.join(", "))
                }
                _ => format!("{core} has no code that can be read"),
            }));
        };
        Listing::new(format!("{core} {}", build.variant), build.images.code, build.roots(), options)
    }
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut text, byte| {
        let _ = write!(text, "{byte:02x}");
        text
    })
}
