//! An engine's JSON file. Its blocks are converted as they are parsed, since it is by far the largest.

use std::collections::HashMap;
use std::fmt;

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::descriptor::{Entry, Text};
use crate::error::{Result, ensure, error};
use crate::variables::{UNLINKED, remote_name};
use crate::{Archive, Block, Queue, Variable, json};

#[derive(Default)]
pub(crate) struct Engine {
    pub instr: Option<String>,
    pub act_info: Option<String>,
    pub activation_function_sets: Vec<String>,
    pub blocks: Vec<Block>,
    pub functions: Vec<String>,
}

/// The ids of a core's variables and queues.
pub(crate) struct Names<'a> {
    variables: HashMap<&'a str, u32>,
    queues: HashMap<&'a str, (usize, Option<usize>)>,
    /// Names such as `SB{1}`, which a descriptor may use without declaring them.
    undeclared: HashMap<String, u32>,
}

impl<'a> Names<'a> {
    pub fn new(variables: &'a [Variable], queues: &'a [Queue]) -> Self {
        let variables = variables.iter().map(|variable| variable.name.as_str()).zip(0..).collect();
        let mut names = Self { variables, queues: HashMap::new(), undeclared: HashMap::new() };
        for (index, queue) in queues.iter().enumerate() {
            names.queues.insert(&queue.name, (index, None));
            for (instance, name) in queue.instances.iter().enumerate() {
                names.queues.insert(name, (index, Some(instance)));
            }
        }
        names
    }

    pub fn variable(&mut self, name: &str) -> Result<u32> {
        if let Some(&id) = self.variables.get(name) {
            return Ok(id);
        }
        ensure!(remote_name(name).is_some(), "the variable {name} is not declared");
        let next = (self.variables.len() + self.undeclared.len()) as u32;
        Ok(*self.undeclared.entry(name.to_owned()).or_insert(next))
    }

    /// The variables to add after the declared ones.
    pub fn into_undeclared(self) -> Vec<Variable> {
        let mut names = Vec::from_iter(self.undeclared);
        names.sort_by_key(|&(_, id)| id);
        names.into_iter().map(|(name, _)| Variable { name, size: 0, kind: UNLINKED }).collect()
    }
}

pub(crate) fn read(archive: &Archive, member: &str, names: &mut Names) -> Result<Engine> {
    let mut parser = serde_json::Deserializer::from_str(json::text(archive, member)?);
    let mut reader = Reader { names, engine: Engine::default(), functions: HashMap::new() };
    parser
        .deserialize_map(&mut reader)
        .and_then(|()| parser.end())
        .map_err(|cause| error!("{member}: bad JSON: {cause}"))?;
    Ok(reader.engine)
}

#[derive(Deserialize)]
struct BlockEntry<'a> {
    id: u32,
    #[serde(borrow)]
    queue: Option<Text<'a>>,
    instance_name: Option<Text<'a>>,
    desc: Entries<'a>,
    semaphore: Option<u8>,
    remote_semaphores: Option<Vec<u8>>,
    event: Option<u32>,
    function_start: Option<String>,
}

/// One descriptor or a list of them.
struct Entries<'a>(Vec<Entry<'a>>);

impl<'de: 'a, 'a> Deserialize<'de> for Entries<'a> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Self(Vec::with_capacity(1)))
    }
}

impl<'de: 'a, 'a> Visitor<'de> for Entries<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a descriptor or a list of descriptors")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(entry) = list.next_element()? {
            self.0.push(entry);
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, map: A) -> Result<Self, A::Error> {
        self.0.push(Entry::deserialize(MapAccessDeserializer::new(map))?);
        Ok(self)
    }
}

struct Reader<'a, 'b> {
    names: &'a mut Names<'b>,
    engine: Engine,
    /// The function that each queue's blocks belong to at present.
    functions: HashMap<(usize, Option<usize>), usize>,
}

impl Reader<'_, '_> {
    fn block(&mut self, entry: BlockEntry) -> Result<Block> {
        let Text(name) = entry.instance_name.or(entry.queue).ok_or_else(|| error!("it names no queue"))?;
        let ring = *self.names.queues.get(&*name).ok_or_else(|| error!("the queue {name} is not declared"))?;
        if let Some(function) = entry.function_start {
            self.functions.insert(ring, self.engine.functions.len());
            self.engine.functions.push(function);
        }
        let mut descriptors = Vec::with_capacity(entry.desc.0.len());
        for descriptor in &entry.desc.0 {
            descriptors.push(descriptor.resolve(self.names)?);
        }
        Ok(Block {
            id: entry.id,
            queue: ring.0,
            instance: ring.1,
            function: self.functions.get(&ring).copied(),
            semaphore: entry.semaphore,
            remote_semaphores: entry.remote_semaphores.unwrap_or_default(),
            event: entry.event,
            descriptors,
        })
    }
}

impl<'de> Visitor<'de> for &mut Reader<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an engine's description")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(Text(key)) = map.next_key()? {
            match &*key {
                "instr" => self.engine.instr = map.next_value()?,
                "act_info" => self.engine.act_info = map.next_value()?,
                "activation_function_sets" => {
                    self.engine.activation_function_sets = map.next_value::<Option<_>>()?.unwrap_or_default();
                }
                "dma" => map.next_value_seed(Blocks(self))?,
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }
}

struct Blocks<'r, 'a, 'b>(&'r mut Reader<'a, 'b>);

impl<'de> DeserializeSeed<'de> for Blocks<'_, '_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Blocks<'_, '_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of DMA blocks")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        while let Some(entry) = list.next_element::<BlockEntry>()? {
            let id = entry.id;
            let block =
                self.0.block(entry).map_err(|cause| de::Error::custom(format_args!("DMA block {id}: {cause}")))?;
            self.0.engine.blocks.push(block);
        }
        Ok(())
    }
}
