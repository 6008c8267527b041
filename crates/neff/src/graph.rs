//! `neff.json`: the inputs and outputs, and the way to the rest.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::archive::member_name;
use crate::error::{Result, ensure, error};
use crate::model::NO_STREAMS;
use crate::{Archive, Tensor, json, limits};

pub(crate) const GRAPH: &str = "neff.json";

#[derive(Default)]
pub(crate) struct Graph {
    pub kelf: String,
    pub inputs: Vec<Tensor>,
    pub outputs: Vec<Tensor>,
    pub input_indices: HashMap<String, usize>,
    pub output_indices: HashMap<String, usize>,
}

#[derive(Deserialize)]
struct File {
    nodes: Vec<Node>,
    #[serde(default)]
    node_row_ptr: Vec<usize>,
    attrs: Entries,
    metadata: Option<Metadata>,
}

#[derive(Deserialize)]
struct Node {
    op: String,
    name: String,
    #[serde(default)]
    output_names: Vec<String>,
    attrs: Option<NodeAttributes>,
}

#[derive(Deserialize)]
struct NodeAttributes {
    kelf: Option<String>,
}

#[derive(Deserialize)]
struct Entries {
    shape: (IgnoredAny, Vec<Vec<u64>>),
    dltype: (IgnoredAny, Vec<String>),
}

#[derive(Deserialize)]
struct Metadata {
    signatures: Option<Signatures>,
}

#[derive(Deserialize)]
struct Signatures {
    default: Option<Signature>,
}

#[derive(Deserialize)]
struct Signature {
    inputs: Option<BTreeMap<String, Aliases>>,
}

#[derive(Deserialize)]
struct Aliases {
    must_alias: Option<Vec<String>>,
}

pub(crate) fn read(archive: &Archive) -> Result<Graph> {
    interpret(json::parse(archive, GRAPH)?).map_err(|error| error.within(GRAPH))
}

fn interpret(file: File) -> Result<Graph> {
    let kelfs: Vec<_> = file.nodes.iter().filter_map(|node| node.attrs.as_ref()?.kelf.as_ref()).collect();
    ensure!(!kelfs.is_empty(), "{NO_STREAMS}");
    ensure!(kelfs.len() == 1, "the graph chains {} programs; was the NEFF compiled for Inf1?", kelfs.len());
    let mut graph = Graph { kelf: member_name("", kelfs[0])?, ..Graph::default() };
    let mut next_entry = 0;
    for (position, node) in file.nodes.iter().enumerate() {
        let (names, tensors, indices) = match node.op.as_str() {
            "null" => (std::slice::from_ref(&node.name), &mut graph.inputs, &mut graph.input_indices),
            _ => (&node.output_names[..], &mut graph.outputs, &mut graph.output_indices),
        };
        next_entry = file.node_row_ptr.get(position).copied().unwrap_or(next_entry);
        for name in names {
            // A two-core file lists each output once for each core.
            if !indices.contains_key(name) {
                indices.insert(name.clone(), tensors.len());
                tensors.push(file.attrs.tensor(name, next_entry)?);
            }
            next_entry = next_entry.saturating_add(1);
        }
    }
    let aliases = file.metadata.and_then(|metadata| metadata.signatures?.default?.inputs);
    for (input, aliases) in aliases.unwrap_or_default() {
        for output in aliases.must_alias.unwrap_or_default() {
            graph.alias(&input, &output)?;
        }
    }
    Ok(graph)
}

impl Entries {
    fn tensor(&self, name: &str, entry: usize) -> Result<Tensor> {
        let (shape, dtype) = (self.shape.1.get(entry).zip(self.dltype.1.get(entry)))
            .ok_or_else(|| error!("the tensor {name} has no shape or no type"))?;
        let elements = shape.iter().fold(1u64, |product, &length| product.saturating_mul(length.max(1)));
        ensure!(
            elements <= limits::VARIABLE_BYTES && shape.len() <= limits::AXES,
            "the shape of the tensor {name} is over the limit of {} axes and {} GiB",
            limits::AXES,
            limits::VARIABLE_BYTES >> 30
        );
        let limit = limits::NAME_BYTES;
        ensure!(dtype.len() <= limit, "the type of the tensor {name} is over the limit of {limit} bytes");
        Ok(Tensor { name: name.to_owned(), dtype: dtype.clone(), shape: shape.clone(), alias: None })
    }
}

impl Graph {
    fn alias(&mut self, input: &str, output: &str) -> Result<()> {
        let (&from, &to) = (self.input_indices.get(input).zip(self.output_indices.get(output)))
            .ok_or_else(|| error!("{input} is aliased to {output}, but they are not an input and an output"))?;
        let single = self.inputs[from].alias.replace(to).is_none_or(|earlier| earlier == to)
            && self.outputs[to].alias.replace(from).is_none_or(|earlier| earlier == from);
        ensure!(single, "{input} or {output} is aliased to two different tensors");
        Ok(())
    }
}
