//! The `var` object of a `def.json`.

use std::collections::{BTreeMap, HashMap};

use bytes::Bytes;
use serde::Deserialize;

use crate::archive::member_name;
use crate::error::{Result, ensure, error};
use crate::graph::Graph;
use crate::{Archive, Core, Tensor, limits};

/// A piece of memory, or a list of them, that instructions name by id.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Variable {
    /// Its name, which is unique within its core.
    pub name: String,
    /// Its length in bytes; 0 for a state buffer and for lists.
    pub size: u64,
    /// What it is.
    pub kind: VariableKind,
}

/// What a variable is.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum VariableKind {
    /// This core's SBUF.
    StateBuffer,
    /// The caller's buffer, as an index into [`crate::Neff::inputs`].
    Input(usize),
    /// The caller's buffer, as an index into [`crate::Neff::outputs`].
    Output(usize),
    /// A constant's data, exactly `size` bytes.
    Constant(Bytes),
    /// A window into one of this core's scratch areas. Windows overlap.
    Scratch {
        /// Which area: 0 in every file seen.
        area: u32,
        /// Where the window starts in it.
        offset: u64,
    },
    /// Scratch with an allocation of its own.
    Temporary,
    /// Eight bytes that hold the address of the variable with this id.
    Pointer(u32),
    /// Variable ids, which instructions name by position.
    DgeTable(Vec<u32>),
    /// Variable ids, grouped for a collective.
    List(Vec<u32>),
    /// Memory that another core owns: its scratch or its SBUF.
    Remote {
        /// The owner.
        core: usize,
        /// The id that it has there, which is never that of another remote variable.
        variable: u32,
    },
    /// A type that this library does not know, by name.
    Unknown(String),
}

#[derive(Deserialize)]
pub(crate) struct Declaration {
    #[serde(rename = "type")]
    kind: String,
    var_id: u32,
    size: Option<u64>,
    file_name: Option<String>,
    #[serde(default)]
    backing_variable_off: u64,
    fabric_path: Option<String>,
    backing_buf: Option<String>,
    referenced_var_id: Option<u32>,
    #[serde(default)]
    list: Vec<u32>,
}

struct Reader<'a> {
    archive: &'a Archive,
    graph: &'a Graph,
    directory: &'a str,
    count: usize,
    areas: HashMap<[Option<String>; 2], u32>,
}

pub(crate) fn read(
    archive: &Archive,
    graph: &Graph,
    directory: &str,
    declarations: BTreeMap<String, Declaration>,
) -> Result<Vec<Variable>> {
    let mut declarations: Vec<_> = declarations.into_iter().collect();
    declarations.sort_by_key(|(_, declaration)| declaration.var_id);
    let areas = HashMap::from([([None, None], 0)]);
    let mut reader = Reader { archive, graph, directory, count: declarations.len(), areas };
    let variable = |(position, (name, declaration)): (usize, (String, Declaration))| {
        let id = declaration.var_id;
        ensure!(id as usize == position, "variable ids must run from 0 without gaps or repeats, but {name} has {id}");
        let (size, kind) = reader.read(&name, declaration).map_err(|error| error.within(format!("variable {name}")))?;
        Ok(Variable { name, size, kind })
    };
    declarations.into_iter().enumerate().map(variable).collect()
}

impl Reader<'_> {
    fn read(&mut self, name: &str, declared: Declaration) -> Result<(u64, VariableKind)> {
        let (size, offset) = (declared.size.unwrap_or(0), declared.backing_variable_off);
        let (end, limit) = (size.saturating_add(offset), limits::VARIABLE_BYTES);
        ensure!(end <= limit, "it claims {end} bytes, over the limit of {} GiB", limit >> 30);
        if let Some(id) = declared.list.iter().chain(&declared.referenced_var_id).find(|&&id| id as usize >= self.count)
        {
            return Err(error!("it refers to variable {id}, which does not exist"));
        }
        let Graph { inputs, outputs, input_indices, output_indices, .. } = self.graph;
        let kind = match declared.kind.as_str() {
            "state-buffer" => return Ok((0, VariableKind::StateBuffer)),
            "input" => VariableKind::Input(bind(name, size, inputs, input_indices)?),
            "output" => VariableKind::Output(bind(name, size, outputs, output_indices)?),
            "file" => {
                let data = self.constant(&declared.file_name.ok_or_else(|| error!("it has no file_name"))?)?;
                let length = data.len() as u64;
                ensure!(
                    declared.size.is_none_or(|size| size == length),
                    "its size is {size}, but its file has {length} bytes of data"
                );
                return Ok((length, VariableKind::Constant(data)));
            }
            "virtual" => {
                let key = [declared.fabric_path, declared.backing_buf].map(|key| key.filter(|key| key != "main"));
                let next = self.areas.len() as u32;
                VariableKind::Scratch { area: *self.areas.entry(key).or_insert(next), offset }
            }
            "tmp-buf" => VariableKind::Temporary,
            "pointer" => {
                ensure!(declared.size.is_none_or(|size| size == 8), "a pointer has 8 bytes, not {size}");
                let target = declared.referenced_var_id.ok_or_else(|| error!("it has no referenced_var_id"))?;
                return Ok((8, VariableKind::Pointer(target)));
            }
            "dge-table" => return Ok((0, VariableKind::DgeTable(declared.list))),
            "list" => return Ok((0, VariableKind::List(declared.list))),
            "remote" => UNLINKED,
            _ => VariableKind::Unknown(declared.kind),
        };
        Ok((size, kind))
    }

    fn constant(&self, file: &str) -> Result<Bytes> {
        let bytes = self.archive.require(&member_name(self.directory, file)?)?;
        if !file.ends_with(".npy") {
            return Ok(bytes.clone());
        }
        let start = match **bytes {
            [0x93, b'N', b'U', b'M', b'P', b'Y', 1, _, a, b, ..] => 10 + u64::from(u16::from_le_bytes([a, b])),
            [0x93, b'N', b'U', b'M', b'P', b'Y', 2 | 3, _, a, b, c, d, ..] => {
                12 + u64::from(u32::from_le_bytes([a, b, c, d]))
            }
            _ => return Err(error!("{file} is not a .npy file")),
        };
        ensure!(start <= bytes.len() as u64, "{file} is truncated");
        let header = String::from_utf8_lossy(&bytes[..start as usize]);
        let plain = !header.contains("'fortran_order': True") && !header.contains("'descr': '>");
        ensure!(plain, "{file} is in Fortran order or big-endian; a constant is little-endian and in C order");
        Ok(bytes.slice(start as usize..))
    }
}

/// Finds the tensor of an input or output variable, and checks that the two agree.
fn bind(name: &str, size: u64, tensors: &[Tensor], indices: &HashMap<String, usize>) -> Result<usize> {
    let index = *indices.get(name).ok_or_else(|| error!("neff.json does not list it"))?;
    let Tensor { dtype, shape, .. } = &tensors[index];
    let agree = tensors[index].size().is_none_or(|declared| declared == size);
    ensure!(agree, "its size is {size}, which is not that of {dtype} {shape:?} in neff.json");
    Ok(index)
}

impl Tensor {
    /// Its length in bytes, if the width of its type is known.
    pub fn size(&self) -> Option<u64> {
        let width = match self.dtype.as_str() {
            "int8" | "uint8" | "bool" => 1,
            "int16" | "uint16" | "float16" | "bfloat16" => 2,
            "int32" | "uint32" | "float32" | "float32r" => 4,
            "int64" | "uint64" | "float64" => 8,
            other if other.starts_with("float8") && !other.ends_with("x4") => 1,
            _ => return None,
        };
        Some(self.shape.iter().product::<u64>() * width)
    }
}

impl VariableKind {
    /// A remote variable called `NAME{CORE}`, until [`crate::Neff::from_parts`] has found its owner.
    pub const UNLINKED: Self = Self::Remote { core: usize::MAX, variable: 0 };
}

pub(crate) const UNLINKED: VariableKind = VariableKind::UNLINKED;

/// Splits `name{k}` into the name and the owning core.
pub(crate) fn remote_name(name: &str) -> Option<(&str, usize)> {
    let (name, core) = name.strip_suffix('}')?.rsplit_once('{')?;
    Some((name, core.parse().ok()?))
}

/// Gives each remote variable its owner, which is found by name.
pub(crate) fn link(cores: &mut [Core]) -> Result<()> {
    if !cores.iter().flat_map(|core| &core.variables).any(|variable| variable.kind == UNLINKED) {
        return Ok(());
    }
    let mut owned = HashMap::new();
    for (core, program) in cores.iter().enumerate() {
        for (variable, id) in program.variables.iter().zip(0..).filter(|(variable, _)| variable.kind != UNLINKED) {
            owned.insert((variable.name.clone(), core), (id, variable.size));
        }
    }
    for remote in cores.iter_mut().flat_map(|core| &mut core.variables).filter(|variable| variable.kind == UNLINKED) {
        let owner =
            remote_name(&remote.name).and_then(|(name, core)| Some((core, *owned.get(&(name.to_owned(), core))?)));
        let (core, (variable, size)) =
            owner.ok_or_else(|| error!("no core owns the remote variable {}", remote.name))?;
        ensure!(remote.size <= size || size == 0, "the remote variable {} is larger than its owner's", remote.name);
        remote.kind = VariableKind::Remote { core, variable };
        if remote.size == 0 {
            remote.size = size;
        }
    }
    Ok(())
}
