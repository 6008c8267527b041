//! The editable folder: an unpacked NEFF with `X.hasm` in place of each instruction stream `X.bin`.

use std::collections::HashMap;
use std::fmt::{self, Write};
use std::path::Path;

use hadal_isa::{Engine, Generation, Instruction};
use hadal_neff::{Archive, Neff, SourceLine, encode_source_lines};

use crate::error::{Parsed, Problem};
use crate::language::cursor::quoted;
use crate::language::expression::Scope;
use crate::language::source;
use crate::language::unroll::{self, Interpreter, Place, directive};
use crate::stream::Stream;
use crate::{CoreNames, EXTENSION, Error, Loaded};

const BINARY: &str = "bin";

pub(crate) fn write(loaded: &Loaded, path: &Path) -> Result<(), Error> {
    let mut archive = loaded.neff.archive()?;
    for (index, core) in loaded.neff.cores.iter().enumerate() {
        let names = CoreNames::new(core);
        for (engine, stream) in Engine::ALL.into_iter().zip(&core.streams) {
            let Some(member) = &stream.member else { continue };
            if let Some((stem, BINARY)) = member.rsplit_once('.')
                && archive.remove(member).is_some()
            {
                let text = fmt::from_fn(|f| write_stream(f, loaded, index, engine, &names));
                archive.insert(&format!("{stem}.{EXTENSION}"), text.to_string())?;
            }
        }
    }
    Ok(archive.write_folder(path)?)
}

fn write_stream(f: &mut impl Write, loaded: &Loaded, core: usize, engine: Engine, names: &CoreNames) -> fmt::Result {
    let Loaded { neff, generation, .. } = loaded;
    writeln!(f, "; Core {core}, {engine}, for {generation}. `hadal asm` and `hadal run` take the whole folder.")?;
    let mut current = None;
    for (index, slot) in neff.cores[core].streams[engine as usize].instructions.as_chunks().0.iter().enumerate() {
        let line = neff.source_line(core, engine as usize, index);
        if std::mem::replace(&mut current, line) != line {
            f.write_str(".source")?;
            if let Some(SourceLine { file, line, kernel, .. }) = line {
                write!(f, " {} {line}", quoted(file))?;
                kernel.iter().try_for_each(|kernel| write!(f, " kernel={}", quoted(kernel)))?;
            }
            f.write_str("\n")?;
        }
        writeln!(f, "    {}", Instruction::decode(*generation, slot).display(*generation, names))?;
    }
    Ok(())
}

/// Reads an unpacked folder, in which any stream may be text.
pub(crate) fn read(path: &Path) -> Result<Loaded, Error> {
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
        let names = CoreNames::new(core);
        for (engine, member) in core.streams.iter().enumerate().filter_map(|(at, of)| Some((at, of.member.as_ref()?))) {
            let Some((name, text)) = texts.get(member).and_then(|name| Some((name, archive.remove(name)?))) else {
                continue;
            };
            let mut stream = assemble(&source::decode(&text), &path.join(name), outline.generation, &names)?;
            archive.insert(member, std::mem::take(&mut stream.built.bytes))?;
            streams.push((index, engine, stream));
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

struct StreamText<'a> {
    stream: Stream,
    generation: Generation,
    names: &'a CoreNames,
}

impl Interpreter for StreamText<'_> {
    fn statement(&mut self, text: &str, place: Place, scope: &mut Scope) -> Parsed {
        match directive(text) {
            None => self.stream.statement(text, place, self.generation, self.names),
            Some((name, mut cursor)) if name == "source" => {
                self.stream.source(&mut cursor, scope).and_then(|()| cursor.finish())
            }
            Some((name, _)) => Err(Problem::new(0, format_args!("`.{name}` cannot stand in a stream of a folder"))
                .hint("the directives here are .source .let .repeat .if .else and .end; def.json declares the rest")),
        }
    }
}

fn assemble(text: &str, path: &Path, generation: Generation, names: &CoreNames) -> Result<Stream, Error> {
    let mut reader = StreamText { stream: Stream::default(), generation, names };
    let mut scope = Scope::default();
    scope.learn_target(generation);
    let read = unroll::run(text, scope, &mut reader).and_then(|()| reader.stream.finish(generation, names));
    read.map(|()| reader.stream).map_err(|problem| problem.locate(path, text))
}
