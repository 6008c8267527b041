//! `def.json`: one core's variables, queues and files.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use serde_json::Value;

use crate::archive::member_name;
use crate::engine::{self, Names};
use crate::error::{Result, ensure, error};
use crate::graph::Graph;
use crate::lines::StreamLines;
use crate::variables::{self, Declaration};
use crate::{
    ActivationSet, Archive, Collectives, Core, ENGINES, Fp8Config, INSTRUCTION_BYTES, Queue, Stream, json, limits,
    names,
};

#[derive(Deserialize)]
struct Definition {
    #[serde(deserialize_with = "json::uncommented")]
    var: BTreeMap<String, Declaration>,
    #[serde(default, deserialize_with = "json::uncommented")]
    dma_queue: BTreeMap<String, QueueEntry>,
    fp8_conversion_config: Option<Fp8Config>,
    #[serde(flatten)]
    collectives: Collectives,
    #[serde(flatten)]
    files: HashMap<String, Value>,
}

#[derive(Deserialize)]
struct QueueEntry {
    #[serde(default, rename = "type")]
    kind: String,
    owner: Option<String>,
    num_queues: Option<u8>,
    #[serde(default)]
    semaphore_set: Vec<u8>,
    semaphore: Option<u8>,
    #[serde(default)]
    queue_instances: Vec<String>,
    #[serde(default)]
    indirect_memcpy: bool,
    dynamic_dma: Option<DynamicDma>,
}

#[derive(Deserialize)]
struct DynamicDma {
    #[serde(default, rename = "SB_scratch_partition_offset")]
    offset: u32,
    #[serde(default, rename = "SB_scratch_partition_size")]
    size: u32,
}

#[derive(Default, Deserialize)]
struct Catalogue {
    act_func_sets: Vec<CatalogueEntry>,
}

#[derive(Deserialize)]
struct CatalogueEntry {
    name: String,
    profile_json: Option<String>,
    bkt_bin: Option<String>,
    ctrl_bin: Option<String>,
}

/// The members that a `def.json` names, relative to its own directory.
struct Files<'a> {
    archive: &'a Archive,
    directory: &'a str,
    keys: HashMap<String, Value>,
}

pub(crate) fn read(archive: &Archive, graph: &Graph, name: String, member: &str) -> Result<Core> {
    let member = member_name("", member)?;
    let directory = member.rsplit_once('/').map_or("", |(directory, _)| directory);
    let definition: Definition = json::parse(archive, &member)?;
    let mut variables =
        variables::read(archive, graph, directory, definition.var).map_err(|error| error.within(&member))?;
    let queues: Vec<_> = definition.dma_queue.into_iter().map(queue).collect();
    let files = Files { archive, directory, keys: definition.files };

    let mut names = Names::new(&variables, &queues);
    let mut streams: [Stream; 5] = Default::default();
    let mut activation_sets = Vec::new();
    for (stream, engine) in streams.iter_mut().zip(ENGINES) {
        let description = files.named(engine)?;
        let parsed = description.as_ref().map(|member| engine::read(archive, member, &mut names)).transpose()?;
        let parsed = parsed.unwrap_or_default();
        if engine == "act" {
            activation_sets = files.activation_sets(&parsed.activation_function_sets, parsed.act_info.as_deref())?;
        }
        stream.member = match files.named(&format!("{engine}_instr"))? {
            None => parsed.instr.map(|name| member_name(directory, &name)).transpose()?,
            named => named,
        };
        if let Some(member) = &stream.member {
            stream.instructions = archive.require(member)?.clone();
            let length = stream.instructions.len();
            ensure!(
                length.is_multiple_of(INSTRUCTION_BYTES),
                "{member}: the instruction stream has {length} bytes, which is not a multiple of {INSTRUCTION_BYTES}"
            );
        }
        (stream.blocks, stream.functions) = (parsed.blocks, parsed.functions);
        let debug_keys = [format!("{engine}_asm_dbg"), format!("{engine}_dbg"), "dma_dbg".to_owned()];
        stream.lines = StreamLines::new(description, debug_keys.map(|key| files.debug(&key)));
    }
    let undeclared = names.into_undeclared();
    variables.extend(undeclared);
    let member = member_name(directory, names::MEMBER)?;
    let (fp8, names) = (definition.fp8_conversion_config, names::read(archive, &member)?);
    let core =
        Core { name, variables, queues, collectives: definition.collectives, fp8, activation_sets, streams, names };
    names::check(&core).map_err(|error| error.within(&member))?;
    Ok(core)
}

fn queue((name, entry): (String, QueueEntry)) -> Queue {
    Queue {
        name,
        kind: entry.kind,
        owner: entry.owner.and_then(|owner| ENGINES.iter().position(|engine| owner.eq_ignore_ascii_case(engine))),
        num_queues: entry.num_queues.unwrap_or(1).into(),
        semaphores: if entry.semaphore_set.is_empty() { Vec::from_iter(entry.semaphore) } else { entry.semaphore_set },
        instances: entry.queue_instances,
        indirect_memcpy: entry.indirect_memcpy,
        descriptor_scratch: entry.dynamic_dma.map(|area| area.offset..area.offset.saturating_add(area.size)),
    }
}

impl Files<'_> {
    fn named(&self, key: &str) -> Result<Option<String>> {
        let Some(value) = self.keys.get(key).filter(|value| !value.is_null()) else { return Ok(None) };
        let name = value.as_str().ok_or_else(|| error!("{}/def.json: {key} is not a file name", self.directory))?;
        member_name(self.directory, name).map(Some)
    }

    /// Whatever is wrong with a debug file costs only its lines.
    fn debug(&self, key: &str) -> Option<String> {
        member_name(self.directory, self.keys.get(key)?.get(0)?.as_str()?).ok()
    }

    fn activation_sets(&self, names: &[String], catalogue: Option<&str>) -> Result<Vec<ActivationSet>> {
        let limit = limits::ACTIVATION_SETS;
        ensure!(names.len() <= limit, "{} activation table sets are over the limit of {limit}", names.len());
        let catalogue: Catalogue = match catalogue.filter(|_| !names.is_empty()) {
            Some(name) => json::parse(self.archive, &member_name(self.directory, name)?)?,
            None => Catalogue::default(),
        };
        let set = |name: &String| {
            let entry = catalogue.act_func_sets.iter().find(|entry| entry.name == *name);
            let file = |listed: fn(&CatalogueEntry) -> &Option<String>, ending: &str| {
                let file = entry.and_then(|entry| listed(entry).clone()).unwrap_or_else(|| format!("{name}{ending}"));
                self.archive.require(&member_name(self.directory, &file)?).cloned()
            };
            Ok(ActivationSet {
                name: name.clone(),
                profile: file(|entry| &entry.profile_json, ".json")?,
                buckets: file(|entry| &entry.bkt_bin, "_bkt.bin")?,
                control: file(|entry| &entry.ctrl_bin, "_ctrl.bin")?,
            })
        };
        names.iter().map(set).collect()
    }
}
