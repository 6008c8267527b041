//! Turns an interpreted file into the members of a NEFF.

use std::sync::Arc;

use hadal_isa::{Engine, Generation};
use hadal_neff::{Archive, ENGINES, Error, SourceLine, encode_source_lines};
use hadal_numerics::Format;
use serde_json::{Map, Value, json};

use super::dma::{Block, queue_entry};
use super::tables::TableSet;
use super::variables::Tensor;
use super::{Core, Program};

/// The stems of the engines' files, in the order of their numbers.
const STEMS: [&str; 5] = ["PE", "Activation", "Pool", "DVE", "SP"];
const DYNAMIC_QUEUES: [&str; 5] = ["qPEDynamicHW", "qActDynamicHW", "qPoolDynamic", "qDVEDynamicHW", "qSPDynamicHW"];
const DMA_DEBUG: &str = "debug_info_backend_DMA.dbg";

const RAW_CONSTANTS: u64 = 1;
const TWO_CORES: u64 = 1 << 10;

/// One directory of an archive that is being written.
struct Directory<'a> {
    archive: &'a mut Archive,
    prefix: String,
}

impl Directory<'_> {
    fn put(&mut self, name: &str, bytes: impl Into<hadal_neff::Bytes>) -> Result<(), Error> {
        self.archive.insert(&format!("{}{name}", self.prefix), bytes)
    }

    fn json(&mut self, name: &str, value: &Value) -> Result<(), Error> {
        self.put(name, format!("{value:#}\n"))
    }
}

impl Program<'_> {
    pub fn archive(&mut self, generation: Generation) -> Result<Archive, Error> {
        let mut archive = Archive::default();
        let (file, count) = (Arc::from(self.path.to_string_lossy()), self.core_count);
        archive.header.name = self.path.with_extension("neff").file_name().unwrap_or_default().to_string_lossy().into();
        archive.header.physical_cores = count as u32;
        archive.header.features = if count > 1 { TWO_CORES } else { 0 };
        let mut graphs = Vec::new();
        for (index, core) in self.cores.iter_mut().take(count).enumerate() {
            let name = format!("sg{index:02}");
            core.write(&mut Directory { archive: &mut archive, prefix: format!("{name}/") }, &file)?;
            graphs.push(json!({"name": name, "definition": format!("{name}/def.json")}));
        }
        let info = json!({"tool_version": concat!("hadal ", env!("CARGO_PKG_VERSION")), "name": archive.header.name, "num_tpb": 1});
        let mut root = Directory { archive: &mut archive, prefix: String::new() };
        root.json("info.json", &info)?;
        root.json("kelf-0.json", &json!({"version": "0.5", "target": generation.name(), "graphs": graphs}))?;
        root.json("neff.json", &graph(&self.inputs, &self.outputs))?;
        Ok(archive)
    }
}

/// The type and shape that the NEFF declares: 4-bit elements come in pairs, as bytes.
fn declared(tensor: &Tensor) -> (&'static str, Vec<u64>) {
    let mut shape = tensor.shape.clone();
    match shape.last_mut().filter(|_| tensor.format.bits() == 4) {
        Some(length) => {
            *length /= 2;
            (Format::U8.name(), shape)
        }
        None => (tensor.format.name(), shape),
    }
}

fn graph(inputs: &[Tensor], outputs: &[Tensor]) -> Value {
    let (dtypes, shapes): (Vec<_>, Vec<_>) = inputs.iter().chain(outputs).map(declared).unzip();
    let (mut nodes, mut signature) = (Vec::new(), Map::new());
    for (id, Tensor { name, alias, .. }) in inputs.iter().enumerate() {
        nodes.push(json!({"op": "null", "name": name, "inputs": [], "output_names": [name], "is_param": "0"}));
        let mut entry = json!({"id": id, "dtype": dtypes[id], "shape": shapes[id]});
        if let Some(output) = alias {
            entry["must_alias"] = json!([output]);
        }
        signature.insert(name.clone(), entry);
    }
    nodes.push(json!({
        "op": "tvm_op",
        "name": "program",
        "attrs": {
            "func_name": "__kelf",
            "kelf": "kelf-0.json",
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

fn own_lines(file: &Arc<str>, lines: impl Iterator<Item = u32>) -> Vec<SourceLine> {
    lines.map(|line| SourceLine::new(file.clone(), line)).collect()
}

impl Core {
    fn write(&mut self, directory: &mut Directory, file: &Arc<str>) -> Result<(), Error> {
        let mut definition = json!({"version": "0.6", "name": "definition", "dma_dbg": [DMA_DEBUG]});
        for engine in Engine::ALL {
            self.write_engine(engine, directory, file, &mut definition)?;
        }
        let lines = own_lines(file, self.blocks.iter().flatten().map(|block| block.line));
        let [_, blocks] = encode_source_lines(lines.iter().map(Some), DMA_DEBUG);
        directory.put(DMA_DEBUG, blocks)?;
        definition["var"] = self.write_variables(directory)?.into();
        definition["dma_queue"] = std::mem::take(&mut self.queues).into();
        if let Some(fp8) = self.fp8.take() {
            definition["fp8_conversion_config"] = fp8;
        }
        directory.json("def.json", &definition)
    }

    fn write_engine(
        &mut self,
        engine: Engine,
        directory: &mut Directory,
        file: &Arc<str>,
        definition: &mut Value,
    ) -> Result<(), Error> {
        let index = engine as usize;
        let (key, stem, stream) = (ENGINES[index], STEMS[index], std::mem::take(&mut self.streams[index]));
        let has_dynamic = self.queues.values().any(|queue| queue["type"] == "dynamic" && queue["owner"] == key);
        if !has_dynamic && !stream.bytes.is_empty() {
            self.queues.entry(DYNAMIC_QUEUES[index]).or_insert_with(|| queue_entry("dynamic", engine));
        }
        let (description, instructions) = (format!("{stem}.json"), format!("{stem}.bin"));
        let (slots, backend) = (format!("debug_info_asm_{stem}.dbg"), format!("debug_info_backend_{stem}.dbg"));
        let [slot_records, backend_records] = {
            let own = own_lines(file, stream.lines.iter().copied());
            encode_source_lines(stream.sources().zip(&own).map(|(given, own)| given.or(Some(own))), &backend)
        };
        directory.put(&slots, slot_records)?;
        directory.put(&backend, backend_records)?;
        directory.put(&instructions, stream.bytes)?;

        let mut keys = json!({"name": description, "instr": instructions});
        if engine == Engine::Act && !self.tables.is_empty() {
            keys["activation_function_sets"] = self.tables.iter().map(|set| set.name.as_str()).collect();
            keys["act_info"] = "act_info.json".into();
            write_tables(&self.tables, directory)?;
        }
        let blocks = Vec::from_iter(self.blocks[index].iter().map(Block::json)).join(",\n");
        directory.put(&description, format!("{{\"dma\":[\n{blocks}\n],{}\n", &keys.to_string()[1..]))?;

        definition[key] = description.into();
        definition[format!("{key}_instr")] = instructions.into();
        definition[format!("{key}_asm_dbg")] = json!([slots]);
        definition[format!("{key}_dbg")] = json!([backend]);
        Ok(())
    }

    fn write_variables(&mut self, directory: &mut Directory) -> Result<Map<String, Value>, Error> {
        let mut entries = Map::new();
        for (id, mut variable) in std::mem::take(&mut self.variables).into_iter().enumerate() {
            variable.entry["var_id"] = id.into();
            if let Some(values) = variable.constant {
                let name = format!("constant_{id}.bin");
                directory.put(&name, std::rc::Rc::unwrap_or_clone(values).bytes)?;
                directory.archive.header.features |= RAW_CONSTANTS;
                variable.entry["file_name"] = name.into();
            }
            entries.insert(variable.name, variable.entry);
        }
        let mut name = "DGETable0".to_owned();
        while entries.contains_key(&name) {
            name.push('_');
        }
        entries.insert(name, json!({"type": "dge-table", "var_id": entries.len(), "list": self.names.table()}));
        Ok(entries)
    }
}

fn write_tables(sets: &[TableSet], directory: &mut Directory) -> Result<(), Error> {
    const KEYS: [(&str, &str); 3] = [("profile_json", ".json"), ("bkt_bin", "_bkt.bin"), ("ctrl_bin", "_ctrl.bin")];
    let mut catalogue = Vec::new();
    for (index, set) in sets.iter().enumerate() {
        let mut entry = json!({"name": set.name});
        for ((key, ending), bytes) in KEYS.into_iter().zip(&set.files) {
            // Numbered, since a borrowed set can have any name.
            let name = format!("tables_{index}{ending}");
            directory.put(&name, bytes.clone())?;
            entry[key] = name.into();
        }
        catalogue.push(entry);
    }
    directory.json("act_info.json", &json!({"pwp_file_keys": KEYS.map(|(key, _)| key), "act_func_sets": catalogue}))
}
