//! The report on one core.

use super::words::{UNOBSERVABLE, attested, hex, list, maybe, opcode, opcodes, percent, style};
use super::{Document, Report};
use crate::dispatch::{Site, Table};
use crate::inspect::VariantFacts;
use crate::{Inspection, listing, markers, profiler};

impl Report for Inspection {
    fn document(&self) -> Document {
        let mut document = Document::new(format!("Firmware of {}", self.core));
        self.layout(&mut document);
        self.dispatch(&mut document);
        document.heading("Handlers");
        document.sentence(match &self.handlers {
            Some(handlers) => format!("{} names in the log lines: {}", handlers.len(), list(handlers)),
            None => format!("Handler names are {UNOBSERVABLE}: there is no DEBUG image with log lines."),
        });
        self.markers(&mut document);
        self.profiler(&mut document);
        document
    }
}

impl Inspection {
    fn layout(&self, document: &mut Document) {
        let mut facts = vec![("Code", maybe(self.code_region))];
        match &self.boot {
            Some(boot) => facts.extend([
                ("Base", hex(boot.base)),
                ("Reset vector", hex(boot.reset_vector)),
                ("Trap vector", maybe(boot.trap_vector.map(hex)) + if boot.trap_halts { ", which halts" } else { "" }),
                ("Trampoline", boot.trampoline.join("; ")),
                ("Entry point", maybe(boot.entry.map(hex))),
            ]),
            None => facts.push(("Vectors", "none found".into())),
        }
        if let Some(header) = &self.data_header {
            facts.push((
                "Data magic",
                hex(header.magic) + if header.magic_matches { "" } else { ", not the usual one" },
            ));
            facts.push(("Init block", list(header.init_block.iter().map(hex))));
        }
        document.facts(facts);
        document.heading("Variants");
        let header = ["Variant", "Code", "Data", "Reset", "Entry", "Covered", "Strings", "Log lines", "Dispatch"];
        document.table(&header, self.variants.iter().map(variant_row));
    }

    fn dispatch(&self, document: &mut Document) {
        document.heading("Dispatch");
        match self.dispatch_variant.zip(self.dispatch.as_ref()) {
            Some((variant, dispatch)) => {
                document.sentence(format!(
                    "Style: {}, found in {variant} {}.",
                    style(dispatch.style),
                    attested(dispatch.anchored)
                ));
                document.table(
                    &["Site", "Style", "Opcodes", "Hidden by bundles", "Table"],
                    dispatch.sites.iter().map(site_row),
                );
            }
            None => document.sentence("No dispatch was recognised."),
        }
        let mut facts = vec![(
            "Opcodes",
            self.opcodes.as_ref().map_or(UNOBSERVABLE.into(), |all| format!("{}: {}", all.len(), opcodes(all))),
        )];
        if let Some(roster) = &self.roster {
            facts.push(("Not in Hadal's roster", opcodes(&roster.only_in_firmware)));
            facts.push(("Only in Hadal's roster", opcodes(&roster.only_in_hadal)));
        }
        document.facts(facts);
        let tables = self.variants.iter().flat_map(|facts| facts.tables.iter().map(|table| table_row(facts, table)));
        document.table(&["Variant", "Table", "Entries", "Bias", "Default", "Live slots"], tables);
    }

    fn markers(&self, document: &mut Document) {
        document.heading("Markers");
        let rows = self.markers.iter().map(|found| {
            let counts = found.counts.iter().map(|(variant, count)| format!("{count} in {variant}"));
            [found.marker.kind.into(), found.marker.text.clone(), list(counts)]
        });
        document.table(&["Kind", "Text", "Count"], rows);
        let absent = markers::kinds().filter(|kind| self.markers.iter().all(|found| found.marker.kind != *kind));
        document.sentence(format!("Kinds not seen in these variants: {}.", list(absent)));
    }

    fn profiler(&self, document: &mut Document) {
        document.heading("Profiler");
        let Some(profiler) = &self.profiler else { return document.sentence("There is no CAM image.") };
        let words = maybe(profiler.table_nonzero_words);
        document
            .sentence(format!("Enabled CAM slots: {}. Non-zero words in the table: {words}.", profiler.entries.len()));
        document
            .table(&["Slot", "Opcode", "Mask", "Config", "Descriptor", "Class"], profiler.entries.iter().map(cam_row));
    }
}

fn variant_row(facts: &VariantFacts) -> [String; 9] {
    let boot = facts.boot.as_ref();
    [
        facts.variant.to_string(),
        maybe(facts.code_region.map(|region| format!("{:#x} in {region}", facts.code_size))),
        hex(facts.data_size),
        maybe(boot.map(|boot| hex(boot.reset_vector))),
        maybe(boot.and_then(|boot| boot.entry).map(hex)),
        maybe(facts.code_region.map(|_| percent(facts.coverage.covered as f64 / facts.code_size as f64))),
        facts.strings.to_string(),
        facts.log_lines.to_string(),
        maybe(facts.dispatch.as_ref().map(|dispatch| style(dispatch.style))),
    ]
}

fn site_row(site: &Site) -> [String; 5] {
    let opcodes = maybe(Some(site.opcodes.len()).filter(|count| *count > 0));
    let table = maybe(site.table.as_ref().map(|table| hex(table.offset)));
    [hex(site.address), style(site.style).into(), opcodes, site.hidden_arms.to_string(), table]
}

fn table_row(facts: &VariantFacts, table: &Table) -> [String; 6] {
    let ranges = table.slots.chunk_by(|slot, next| slot + 1 == *next).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    let (bias, default) = (maybe(table.bias.map(hex)), maybe(table.default.map(hex)));
    [facts.variant.to_string(), hex(table.offset), table.entries.len().to_string(), bias, default, list(ranges)]
}

fn cam_row(entry: &profiler::Entry) -> [String; 6] {
    let record = entry.record.as_ref();
    [
        entry.slot.to_string(),
        if entry.wildcard { "any".into() } else { opcode(entry.opcode) },
        hex(entry.mask),
        maybe(record.map(|record| format!("{:08x} {:08x}", record.config[0], record.config[1]))),
        maybe(record.map(|record| listing::hex(&record.descriptor))),
        maybe(record.map(|record| hex(record.class))),
    ]
}
