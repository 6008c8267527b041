//! The editable folder: an unpacked NEFF with `X.hasm` in place of each instruction stream `X.bin`.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;

use hadal_isa::{Engine, Generation, Instruction};
use hadal_neff::{Archive, Neff, encode_source_lines};

use crate::error::{Parsed, Problem};
use crate::language::expression::Scope;
use crate::language::pulse::Pulse;
use crate::language::source;
use crate::language::unroll::{self, Interpreter, Place, directive};
use crate::stream::{Printer, Stream};
use crate::tiles::TileNames;
use crate::{CoreNames, EXTENSION, Error, Loaded};

const BINARY: &str = "bin";

pub(crate) fn write(loaded: &Loaded, path: &Path) -> Result<(), Error> {
    let mut archive = loaded.neff.archive()?;
    for (index, core) in loaded.neff.cores.iter().enumerate() {
        let (printer, generation) = (Printer::new(loaded, index), loaded.generation);
        for (engine, stream) in Engine::ALL.into_iter().zip(&core.streams) {
            let Some(member) = &stream.member else { continue };
            if let Some((stem, BINARY)) = member.rsplit_once('.')
                && archive.remove(member).is_some()
            {
                let text = fmt::from_fn(|f| {
                    let usage = "`hadal asm` and `hadal run` take the whole folder.";
                    writeln!(f, "; Core {index}, {engine}, for {generation}. {usage}")?;
                    printer.write(f, engine, None)
                });
                archive.insert(&format!("{stem}.{EXTENSION}"), text.to_string())?;
            }
        }
    }
    Ok(archive.write_folder(path)?)
}

/// Reads an unpacked folder, in which any stream may be text.
pub(crate) fn read(path: &Path, pulse: &mut Pulse) -> Result<Loaded, Error> {
    let mut archive = Archive::open(path)?;
    let texts = text_members(&archive);
    for (member, text) in &texts {
        if archive.get(member).is_some() {
            return Err(Error::file(path, format_args!("both {member} and {text} are there; remove one of them")));
        }
        // The names that the text uses are in the program, which cannot be read without its streams.
        archive.insert(member, vec![0; Instruction::SIZE])?;
    }
    let interpret = |archive: &Archive| Neff::new(archive.clone()).map_err(|cause| Error::file(path, cause));
    let outline = Loaded::plain(interpret(&archive)?, path)?;
    if texts.is_empty() {
        return Ok(outline);
    }
    texts.keys().for_each(|member| drop(archive.remove(member)));
    let mut streams = Vec::new();
    for (index, core) in outline.neff.cores.iter().enumerate() {
        let (names, tiles) = (&CoreNames::new(core), &TileNames::of(&core.names.tiles));
        let mut source_names = core.names.clone();
        for (engine, member) in core.streams.iter().enumerate().filter_map(|(at, of)| Some((at, of.member.as_ref()?))) {
            let Some((name, text)) = texts.get(member).and_then(|name| Some((name, archive.remove(name)?))) else {
                continue;
            };
            let reader = StreamText { stream: Stream::default(), generation: outline.generation, names, tiles, pulse };
            let mut stream = reader.assemble(&source::decode(&text), &path.join(name))?;
            source_names.touches[engine] = std::mem::take(&mut stream.built.touches);
            archive.insert(member, std::mem::take(&mut stream.built.bytes))?;
            streams.push((index, engine, stream));
        }
        if source_names != core.names {
            archive.insert(&core.names_member(), source_names.to_json()?)?;
        }
    }
    let mut neff = interpret(&archive)?;
    if update_lines(&neff, &streams, &mut archive)? {
        neff = interpret(&archive)?;
    }
    Loaded::plain(neff, path)
}

/// The text members, by the name of the stream that each would stand for.
fn text_members(archive: &Archive) -> HashMap<String, String> {
    let text = |(name, _): (&str, _)| {
        let (stem, _) = name.rsplit_once('.').filter(|(_, ending)| ending.eq_ignore_ascii_case(EXTENSION))?;
        Some((format!("{stem}.{BINARY}"), name.to_owned()))
    };
    archive.members().filter_map(text).collect()
}

/// Replaces the debug records of each stream whose lines they no longer give. The compiler's own say more than
/// lines, so they stay while they are right. Returns whether any were replaced.
fn update_lines(neff: &Neff, streams: &[(usize, usize, Stream)], archive: &mut Archive) -> Result<bool, Error> {
    let mut replaced = false;
    for (core, engine, stream) in streams {
        let Some([slots, backend]) = neff.cores[*core].streams[*engine].debug_members() else { continue };
        let lines = stream.built.lines.iter().map(Option::as_ref);
        if lines.clone().enumerate().any(|(index, line)| neff.source_line(*core, *engine, index) != line) {
            let leaf = backend.rsplit('/').next().unwrap_or(backend);
            let [slot_records, backend_records] = encode_source_lines(lines, leaf);
            archive.insert(slots, slot_records)?;
            archive.insert(backend, backend_records)?;
            replaced = true;
        }
    }
    Ok(replaced)
}

struct StreamText<'a, 'p> {
    stream: Stream,
    generation: Generation,
    names: &'a CoreNames,
    tiles: &'a TileNames,
    pulse: &'a mut Pulse<'p>,
}

impl Interpreter for StreamText<'_, '_> {
    fn statement(&mut self, text: &str, place: Place, scope: &mut Scope) -> Parsed {
        match directive(text) {
            None => self.stream.statement(text, place, self.generation, self.names),
            Some((name, mut cursor)) if name == "source" => {
                self.stream.source(&mut cursor, scope).and_then(|()| cursor.finish())
            }
            Some((name, mut cursor)) if name == "touch" => {
                self.stream.touch(&mut cursor, place, scope, self.tiles).and_then(|()| cursor.finish())
            }
            Some((name, _)) => Err(Problem::new(0, format_args!("`.{name}` cannot stand in a stream of a folder"))
                .hint("the directives here are .source .touch .let .repeat .if .else .end; def.json has the rest")),
        }
    }

    fn step(&mut self) -> Result<(), &'static str> {
        self.pulse.step()
    }
}

impl StreamText<'_, '_> {
    fn assemble(mut self, text: &str, path: &Path) -> Result<Stream, Error> {
        let mut scope = Scope::default();
        scope.learn_target(self.generation);
        let read = unroll::run(text, scope, &mut self).and_then(|()| self.stream.finish(self.generation, self.names));
        read.map_err(|problem| self.pulse.explain(problem.locate(path, text)))?;
        Ok(self.stream)
    }
}
