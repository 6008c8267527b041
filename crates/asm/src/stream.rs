//! One engine's instructions and labels as text, to read and to write.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fmt::{self, Write};
use std::sync::Arc;

use hadal_isa::{Engine, Generation, Instruction, Op, Symbol, Symbols};
use hadal_neff::SourceLine;

use crate::error::{Parsed, Problem, require};
use crate::language::cursor::{Cursor, quoted, unknown_option};
use crate::language::expression::Scope;
use crate::language::unroll::Place;
use crate::tiles::TileNames;
use crate::{CoreNames, Loaded, StreamBuilder};

#[derive(Default)]
pub struct Stream {
    pub built: StreamBuilder,
    /// The assembly file, whose lines the instructions have where no `.source` gives them others.
    pub file: Option<Arc<str>>,
    /// What the last `.source` says.
    source: Option<SourceLine>,
    /// The tiles of the next instruction, and where the `.touch` that names them stands.
    touched: Option<(Vec<u32>, Place)>,
    labels: RefCell<HashMap<String, Label>>,
    /// Named labels are numbered from here at the end, so that they avoid those that the text numbers itself.
    first_named_id: u32,
    /// The index and the text of each instruction that names a label.
    mentions: Vec<(usize, String)>,
}

struct Label {
    rank: u32,
    first_mention: usize,
    defined: bool,
}

/// A core's names together with a stream's labels, which need not be defined yet.
struct WithLabels<'a> {
    names: &'a dyn Symbols,
    stream: &'a Stream,
    offset: usize,
    mentioned: Cell<Option<String>>,
}

impl Symbols for WithLabels<'_> {
    fn id(&self, kind: Symbol, name: &str) -> Option<u32> {
        if kind != Symbol::Label {
            return self.names.id(kind, name);
        }
        let mut labels = self.stream.labels.borrow_mut();
        let new = Label { rank: labels.len() as u32, first_mention: self.offset, defined: false };
        self.mentioned.set(Some(name.to_owned()));
        self.stream.first_named_id.checked_add(labels.entry(name.to_owned()).or_insert(new).rank)
    }

    fn sbuf(&self) -> u32 {
        self.names.sbuf()
    }
}

impl Stream {
    /// Reads an instruction, a `name:`, or both.
    pub fn statement(&mut self, text: &str, place: Place, generation: Generation, names: &dyn Symbols) -> Parsed {
        let mut cursor = Cursor::new(text);
        let Some(label) = cursor.word().filter(|_| cursor.eat(":")) else {
            return self.push(text, place, generation, names);
        };
        let touched = self.touched.take();
        self.push(&format!("label id=\"{label}\""), place, generation, names)?;
        self.touched = touched;
        if cursor.rest().is_empty() {
            return Ok(());
        }
        self.push(cursor.rest(), place, generation, names).map_err(|problem| problem.shifted(cursor.at()))
    }

    /// Reads what follows `.source`: `FILE LINE [kernel=NAME]`, or nothing.
    pub fn source(&mut self, cursor: &mut Cursor, scope: &Scope) -> Parsed {
        let mut source = None;
        if !cursor.rest().is_empty() {
            let source = source.insert(SourceLine::new(cursor.name()?.into(), scope.integer(cursor)?));
            while let Some((at, key)) = cursor.option() {
                if key != "kernel" {
                    return Err(unknown_option(at, &key));
                }
                source.kernel = Some(cursor.name()?.into());
            }
        }
        self.source = source;
        Ok(())
    }

    /// Reads what follows `.touch`: the tiles of the next instruction.
    pub fn touch(&mut self, cursor: &mut Cursor, place: Place, scope: &Scope, names: &TileNames) -> Parsed {
        let (tiles, _) = self.touched.get_or_insert((Vec::new(), place));
        tiles.push(names.read(cursor, scope)?);
        while cursor.eat(",") {
            tiles.push(names.read(cursor, scope)?);
        }
        Ok(())
    }

    /// The source line of the statement at this place.
    pub fn line(&self, place: Place) -> Option<SourceLine> {
        self.source.clone().or_else(|| Some(SourceLine::new(self.file.clone()?, place.line)))
    }

    /// The instruction, and the label that it names.
    fn parse(
        &self,
        text: &str,
        offset: usize,
        generation: Generation,
        names: &dyn Symbols,
    ) -> Parsed<(Instruction, Option<String>)> {
        let symbols = WithLabels { names, stream: self, offset, mentioned: Cell::new(None) };
        let parsed = Instruction::parse(generation, text, &symbols);
        Ok((parsed.map_err(|error| Problem::new(error.offset, error.message))?, symbols.mentioned.take()))
    }

    fn push(&mut self, text: &str, place: Place, generation: Generation, names: &dyn Symbols) -> Parsed {
        let (instruction, mentioned) = self.parse(text, place.offset, generation, names)?;
        if mentioned.is_some() {
            self.mentions.push((self.built.len(), text.to_owned()));
        }
        match (instruction.op, mentioned) {
            (Op::Label(label), None) => self.first_named_id = self.first_named_id.max(label.id.saturating_add(1)),
            (Op::Label(_), Some(name)) => {
                let defined = self.labels.get_mut().get_mut(&name).map(|label| &mut label.defined);
                let again = defined.is_some_and(|defined| std::mem::replace(defined, true));
                require!(!again, 0, "the label `{name}` is defined already");
            }
            _ => {}
        }
        let (tiles, _) = self.touched.take().unwrap_or_default();
        self.built.push(&instruction, self.line(place), &tiles);
        Ok(())
    }

    /// Gives the named labels their ids. The offset in a problem counts from the start of the file.
    pub fn finish(&mut self, generation: Generation, names: &dyn Symbols) -> Parsed {
        if let Some((_, place)) = self.touched {
            return Err(Problem::new(place.offset, "no instruction follows this `.touch`"));
        }
        let undefined = self.labels.get_mut().iter().filter(|(_, label)| !label.defined);
        if let Some((name, label)) = undefined.min_by_key(|(_, label)| label.rank) {
            return Err(Problem::new(label.first_mention, format_args!("this engine has no label `{name}`")));
        }
        for (index, text) in std::mem::take(&mut self.mentions) {
            let no_id = |_| Problem::new(0, "the numbered labels leave no id for the named ones");
            let (instruction, _) = self.parse(&text, 0, generation, names).map_err(no_id)?;
            self.built.replace(index, &instruction);
        }
        Ok(())
    }
}

/// Writes a core's streams as text that reads back as the same instructions, lines and tiles.
pub struct Printer<'a> {
    loaded: &'a Loaded,
    core: usize,
    names: CoreNames,
    tiles: TileNames,
}

impl<'a> Printer<'a> {
    pub fn new(loaded: &'a Loaded, core: usize) -> Self {
        let program = &loaded.neff.cores[core];
        Self { loaded, core, names: CoreNames::new(program), tiles: TileNames::of(&program.names.tiles) }
    }

    /// `line` is what the last `.source` has said.
    pub fn write(&self, f: &mut impl Write, engine: Engine, mut line: Option<&'a SourceLine>) -> fmt::Result {
        let (Loaded { neff, generation, .. }, engine) = (self.loaded, engine as usize);
        let core = &neff.cores[self.core];
        let (slots, _) = core.streams[engine].instructions.as_chunks();
        for index in 0..slots.len() {
            write_source(f, &mut line, neff.source_line(self.core, engine, index))?;
            let tiles = self.tiles.list(core.names.tiles_of(engine, index));
            if !tiles.is_empty() {
                writeln!(f, "    .touch {tiles}")?;
            }
            writeln!(f, "    {}", Instruction::decode_at(*generation, slots, index).display(*generation, &self.names))?;
        }
        Ok(())
    }
}

/// Writes a `.source` unless the `current` one says the same.
pub fn write_source<'a>(
    f: &mut impl Write,
    current: &mut Option<&'a SourceLine>,
    line: Option<&'a SourceLine>,
) -> fmt::Result {
    if std::mem::replace(current, line) == line {
        return Ok(());
    }
    f.write_str(".source")?;
    if let Some(SourceLine { file, line, kernel }) = line {
        write!(f, " {} {line}", quoted(file))?;
        kernel.iter().try_for_each(|kernel| write!(f, " kernel={}", quoted(kernel)))?;
    }
    writeln!(f)
}
