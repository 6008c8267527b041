//! The members of a program that was built, and not read from a file.

use std::collections::HashMap;

use bytes::Bytes;
use serde_json::{Map, Value, json};

use crate::error::Result;
use crate::graph::GRAPH;
use crate::lines::record_name;
use crate::{
    ActivationSet, Archive, Block, Core, Descriptor, DmaOp, ENGINES, Neff, Pattern, Queue, SourceNames, Stream, Tensor,
    Variable, VariableKind, encode_source_lines, names,
};

/// The stems of the engines' files, in the order of [`ENGINES`].
pub(crate) const STEMS: [&str; 5] = ["PE", "Activation", "Pool", "DVE", "SP"];
const KELF: &str = "kelf-0.json";
const DMA_DEBUG: &str = "debug_info_backend_DMA.dbg";

/// One directory of the archive.
struct Directory<'a> {
    archive: &'a mut Archive,
    prefix: String,
}

impl Directory<'_> {
    fn put(&mut self, name: &str, bytes: impl Into<Bytes>) -> Result<()> {
        self.archive.insert(&format!("{}{name}", self.prefix), bytes)
    }

    fn json(&mut self, name: &str, value: &Value) -> Result<()> {
        self.put(name, format!("{value:#}\n"))
    }
}

pub(crate) fn members(neff: &Neff) -> Result<Archive> {
    let mut archive = Archive::default();
    let mut graphs = Vec::new();
    for (index, Core { name, .. }) in neff.cores.iter().enumerate() {
        core(neff, index, &mut Directory { archive: &mut archive, prefix: format!("{name}/") })?;
        graphs.push(json!({"name": name, "definition": format!("{name}/def.json")}));
    }
    let mut root = Directory { archive: &mut archive, prefix: String::new() };
    root.json("info.json", &json!({"tool_version": neff.compiler_version, "name": neff.header.name, "num_tpb": 1}))?;
    root.json(KELF, &json!({"version": "0.5", "target": neff.target, "graphs": graphs}))?;
    root.json(GRAPH, &graph(&neff.inputs, &neff.outputs))?;
    Ok(archive)
}

fn graph(inputs: &[Tensor], outputs: &[Tensor]) -> Value {
    let (dtypes, shapes): (Vec<_>, Vec<_>) = inputs.iter().chain(outputs).map(|one| (&one.dtype, &one.shape)).unzip();
    let (mut nodes, mut signature) = (Vec::new(), Map::new());
    for (id, Tensor { name, dtype, shape, alias }) in inputs.iter().enumerate() {
        nodes.push(json!({"op": "null", "name": name, "inputs": [], "output_names": [name], "is_param": "0"}));
        let mut entry = json!({"id": id, "dtype": dtype, "shape": shape});
        if let Some(output) = alias {
            entry["must_alias"] = json!([outputs[*output].name]);
        }
        signature.insert(name.clone(), entry);
    }
    nodes.push(json!({
        "op": "tvm_op",
        "name": "program",
        "attrs": {
            "func_name": "__kelf",
            "kelf": KELF,
            "flatten_data": "0",
            "num_inputs": inputs.len().to_string(),
            "num_outputs": outputs.len().to_string(),
        },
        "inputs": Vec::from_iter((0..inputs.len()).map(|node| [node, 0, 0])),
        "output_names": Vec::from_iter(outputs.iter().map(|output| &output.name)),
    }));
    json!({
        "nodes": nodes,
        "arg_nodes": Vec::from_iter(0..inputs.len()),
        "heads": Vec::from_iter((0..outputs.len()).map(|output| [inputs.len(), output, 0])),
        "node_row_ptr": Vec::from_iter((0..=inputs.len()).chain([shapes.len()])),
        "attrs": {
            "shape": ["list_shape", shapes],
            "dltype": ["list_str", dtypes],
            "storage_id": ["list_int", Vec::from_iter(0..shapes.len())],
        },
        "metadata": {"signatures": {"default": {"inputs": signature, "outputs": {}}}},
    })
}

fn core(neff: &Neff, index: usize, directory: &mut Directory) -> Result<()> {
    let core = &neff.cores[index];
    let mut definition = json!({"version": "0.6", "name": "definition", "dma_dbg": [DMA_DEBUG], "var": {}});
    for (engine, (key, stem)) in ENGINES.into_iter().zip(STEMS).enumerate() {
        let stream = &core.streams[engine];
        let (description, instructions) = (format!("{stem}.json"), format!("{stem}.bin"));
        let (slots, backend) = (format!("debug_info_asm_{stem}.dbg"), format!("debug_info_backend_{stem}.dbg"));
        let lines = (0..stream.len()).map(|at| neff.source_line(index, engine, at));
        let [slot_records, backend_records] = encode_source_lines(lines, &backend);
        directory.put(&slots, slot_records)?;
        directory.put(&backend, backend_records)?;
        directory.put(&instructions, stream.instructions.clone())?;

        let mut keys = json!({"name": description, "instr": instructions});
        if key == "act" && !core.activation_sets.is_empty() {
            keys["activation_function_sets"] = core.activation_sets.iter().map(|set| set.name.as_str()).collect();
            keys["act_info"] = "act_info.json".into();
            tables(&core.activation_sets, directory)?;
        }
        let blocks = blocks(neff, index, engine);
        directory.put(&description, format!("{{\"dma\":[\n{blocks}\n],{}\n", &keys.to_string()[1..]))?;

        definition[key] = description.into();
        definition[format!("{key}_instr")] = instructions.into();
        definition[format!("{key}_asm_dbg")] = json!([slots]);
        definition[format!("{key}_dbg")] = json!([backend]);
    }
    let of_engine = |(engine, stream): (usize, &Stream)| {
        (0..stream.blocks.len()).map(move |block| neff.block_source_line(index, engine, block))
    };
    let [_, block_records] = encode_source_lines(core.streams.iter().enumerate().flat_map(of_engine), DMA_DEBUG);
    directory.put(DMA_DEBUG, block_records)?;

    for (id, one) in core.variables.iter().enumerate() {
        definition["var"][&one.name] = variable(neff, id, one, directory)?;
    }
    definition["dma_queue"] = core.queues.iter().map(|one| (one.name.clone(), queue(one))).collect();
    core.collectives.write(&mut definition);
    if let Some(fp8) = core.fp8 {
        definition["fp8_conversion_config"] = json!(fp8);
    }
    if core.names != SourceNames::default() {
        directory.put(names::MEMBER, core.names.to_json()?)?;
    }
    directory.json("def.json", &definition)
}

fn variable(neff: &Neff, id: usize, variable: &Variable, directory: &mut Directory) -> Result<Value> {
    let size = variable.size;
    let mut entry = match &variable.kind {
        VariableKind::StateBuffer => json!({"type": "state-buffer"}),
        VariableKind::Input(_) => json!({"type": "input", "size": size}),
        VariableKind::Output(_) => json!({"type": "output", "size": size}),
        VariableKind::Constant(bytes) => {
            let name = format!("constant_{id}.bin");
            directory.put(&name, bytes.clone())?;
            json!({"type": "file", "size": size, "file_name": name})
        }
        VariableKind::Scratch { area: 0, offset } => {
            json!({"type": "virtual", "size": size, "backing_variable_off": offset})
        }
        VariableKind::Scratch { area, offset } => {
            json!({"type": "virtual", "size": size, "backing_variable_off": offset, "backing_buf": area.to_string()})
        }
        VariableKind::Temporary => json!({"type": "tmp-buf", "size": size}),
        VariableKind::Pointer(target) => json!({"type": "pointer", "size": size, "referenced_var_id": target}),
        VariableKind::DgeTable(list) => json!({"type": "dge-table", "list": list}),
        VariableKind::List(list) => json!({"type": "list", "list": list}),
        VariableKind::Remote { core, variable } => {
            let offset = match neff.cores[*core].variables[*variable as usize].kind {
                VariableKind::Scratch { offset, .. } => offset,
                _ => 0,
            };
            json!({"type": "remote", "size": size, "backing_variable_off": offset})
        }
        VariableKind::Unknown(kind) => json!({"type": kind, "size": size}),
    };
    entry["var_id"] = id.into();
    Ok(entry)
}

/// Leaves out the keys that say nothing.
fn pruned(mut entry: Value) -> Value {
    if let Value::Object(keys) = &mut entry {
        keys.retain(|_, value| !(value.is_null() || *value == false || value.as_array().is_some_and(Vec::is_empty)));
    }
    entry
}

fn queue(queue: &Queue) -> Value {
    let scratch = |bytes: &std::ops::Range<u32>| json!({"SB_scratch_partition_offset": bytes.start, "SB_scratch_partition_size": bytes.len()});
    pruned(json!({
        "type": queue.kind,
        "owner": queue.owner.map(|owner| ENGINES[owner]),
        "num_queues": queue.num_queues,
        "semaphore_set": queue.semaphores,
        "queue_instances": queue.instances,
        "indirect_memcpy": queue.indirect_memcpy,
        "dynamic_dma": queue.descriptor_scratch.as_ref().map(scratch),
    }))
}

/// An engine's blocks, one on each line. Only one at a time is a JSON value, since there can be very many.
fn blocks(neff: &Neff, index: usize, engine: usize) -> String {
    let core = &neff.cores[index];
    let (stream, mut functions) = (&core.streams[engine], HashMap::new());
    let text = |(position, block): (usize, &Block)| {
        let queue = &core.queues[block.queue];
        let started = block.function.filter(|&now| functions.insert((block.queue, block.instance), now) != Some(now));
        let entry = json!({
            "#comment": neff.block_source_line(index, engine, position).map(record_name),
            "id": block.id,
            "queue": queue.name,
            "instance_name": block.instance.map(|instance| &queue.instances[instance]),
            "function_start": started.map(|function| &stream.functions[function]),
            "semaphore": block.semaphore,
            "remote_semaphores": block.remote_semaphores,
            "event": block.event,
        });
        let mut entry = pruned(entry);
        entry["desc"] = block.descriptors.iter().map(|one| descriptor(&core.variables, one)).collect();
        entry.to_string()
    };
    Vec::from_iter(stream.blocks.iter().enumerate().map(text)).join(",\n")
}

fn descriptor(variables: &[Variable], descriptor: &Descriptor) -> Value {
    let side = |mut entry: Value, prefix: &str, pattern: &Pattern| {
        let rank = usize::from(pattern.rank);
        entry[prefix] = variables[pattern.variable as usize].name.as_str().into();
        entry[format!("{prefix}_off")] = pattern.offset.into();
        entry[format!("{prefix}_dtype")] = pattern.dtype.name().into();
        entry[format!("{prefix}_sizes")] = pattern.sizes[..rank].into();
        entry[format!("{prefix}_steps")] = pattern.steps[..rank].into();
        entry
    };
    let op = &descriptor.op;
    let keys = match op {
        DmaOp::Min(Some(constant)) | DmaOp::Max(Some(constant)) => {
            json!({"op": op.name(), "constant": constant, "constant_dtype": "float32"})
        }
        DmaOp::Transpose { shape, element_size } => {
            json!({"transpose_op": "WZXY", "transpose_shape": shape, "transpose_element_size": element_size})
        }
        _ => json!({"op": op.name()}),
    };
    let mut entry = side(keys, "to", &descriptor.to);
    if !op.is_arithmetic() {
        return side(entry, "from", &descriptor.sources()[0]);
    }
    let source = |pattern: &Pattern| match op {
        DmaOp::Fma => side(json!({"scale": f64::from(pattern.scale), "scale_dtype": "float32"}), "from", pattern),
        _ => side(json!({}), "from", pattern),
    };
    entry["from_arr"] = descriptor.sources().iter().map(source).collect();
    entry
}

fn tables(sets: &[ActivationSet], directory: &mut Directory) -> Result<()> {
    const KEYS: [(&str, &str); 3] = [("profile_json", ".json"), ("bkt_bin", "_bkt.bin"), ("ctrl_bin", "_ctrl.bin")];
    let mut catalogue = Vec::new();
    for (index, set) in sets.iter().enumerate() {
        let mut entry = json!({"name": set.name});
        for ((key, ending), bytes) in KEYS.into_iter().zip([&set.profile, &set.buckets, &set.control]) {
            // Numbered, since a borrowed set can have any name.
            let name = format!("tables_{index}{ending}");
            directory.put(&name, bytes.clone())?;
            entry[key] = name.into();
        }
        catalogue.push(entry);
    }
    directory.json("act_info.json", &json!({"pwp_file_keys": KEYS.map(|(key, _)| key), "act_func_sets": catalogue}))
}
