//! The report on two firmwares.

use super::words::{UNOBSERVABLE, attested, change, hex, list, maybe, opcode, opcodes, percent, signed, style};
use super::{Document, Report};
use crate::diff::{Delta, Diff, DispatchSource, ImageDiff, Pair, Relocation, Role, Size, Verdict};
use crate::layout::DataHeader;

impl Report for Diff {
    fn document(&self) -> Document {
        let mut document = Document::new(format!("{} -> {}: {}", self.cores.old, self.cores.new, self.verdict));
        let kind = if self.verdict == Verdict::Identical { "Evidence" } else { "The verdict is a heuristic. Evidence" };
        document.sentence(format!("{kind}: {}.", self.evidence.join("; ")));
        self.layout(&mut document);
        self.sizes(&mut document);
        if !self.tables.is_empty() {
            document.heading("Table relocation");
            document.table(&["Variant", "Table", "Entries", "Moved by"], self.tables.iter().map(relocation_row));
        }
        self.behaviour(&mut document);
        self.text(&mut document);
        document
    }
}

impl Diff {
    fn layout(&self, document: &mut Document) {
        let moved = |value: Pair<Option<u32>>| {
            change(value.map(|value| value.map(hex)))
                + &value.shift().map_or(String::new(), |by| format!(" (shift {})", signed(by)))
        };
        let header = |header: &Option<DataHeader>| {
            header.as_ref().map(|header| format!("{:#x}; {}", header.magic, list(header.init_block.iter().map(hex))))
        };
        document.heading("Layout");
        document.facts([
            (
                "Getters",
                change(self.getters.map(|count| Some(format!("{} ({} non-empty)", count.total, count.non_empty)))),
            ),
            ("Variants gained", list(&self.variants.added)),
            ("Variants lost", list(&self.variants.removed)),
            ("Code region", change(self.code_region)),
            ("Reset vector", moved(self.reset_vector)),
            ("Trap vector", moved(self.trap_vector)),
            ("Entry offset", moved(self.entry_offset)),
            ("Data header", change(self.data_header.as_ref().map(header))),
        ]);
    }

    fn sizes(&self, document: &mut Document) {
        document.heading("Images");
        let header = ["Variant", "Role", "Old", "New", "Delta", "Shared prefix", "Same offset", "Any offset"];
        document.table(&header, self.images.iter().map(image_row));
        let sizes = &self.sizes;
        let sums = [
            ("code", sizes.code),
            ("data", sizes.data),
            ("profiler", sizes.profiler),
            ("other", sizes.other),
            ("total", sizes.total),
            ("images that both have", sizes.comparable),
        ];
        let rows = sums.into_iter().filter(|(_, size)| size.old + size.new > 0);
        let row =
            |(name, size): (&str, Size)| [name.into(), hex(size.old), hex(size.new), signed(size.delta), growth(size)];
        document.table(&["Sum", "Old", "New", "Delta", "Change"], rows.map(row));
    }

    fn behaviour(&self, document: &mut Document) {
        let source = |source: DispatchSource| {
            let hidden = if source.hidden_arms > 0 { ", with arms that bundles hide" } else { "" };
            format!("{} in {}, {}{hidden}", style(source.style), source.variant, attested(source.anchored))
        };
        document.heading("Opcodes");
        let dispatch = ("Dispatch", change(self.dispatch.map(|found| found.map(source))));
        let log = ("Its log line", change(self.dispatch_log.map(|offset| offset.map(hex))));
        document.facts([dispatch, log].into_iter().chain(delta(&self.opcodes, |value| opcode(*value))));
        document.heading("Handlers");
        document.facts(delta(&self.handlers, String::clone));
        document.heading("Profiler CAM");
        let cam = &self.cam;
        if cam.enabled.old.or(cam.enabled.new).is_none() {
            return document.sentence("Neither has a CAM image.");
        }
        let mut facts =
            vec![("Enabled slots", change(cam.enabled)), ("Non-zero table words", change(cam.table_nonzero_words))];
        facts.extend(delta(&cam.opcodes, |value| opcode(*value)).into_iter().skip(1));
        facts.extend((!cam.mask_changed.is_empty()).then(|| ("Mask changed", opcodes(&cam.mask_changed))));
        document.facts(facts);
    }

    fn text(&self, document: &mut Document) {
        document.heading("Markers");
        let (changed, kept): (Vec<_>, Vec<_>) = self.markers.iter().partition(|found| found.count.differs());
        let rows =
            changed.iter().map(|found| [found.marker.kind.into(), found.marker.text.clone(), change(found.count)]);
        document.table(&["Kind", "Text", "Count"], rows);
        document.sentence(format!("Unchanged: {}", list(kept.iter().map(|found| &found.marker.text))));
        document.heading("Strings");
        document.facts([
            ("Compared in", self.strings_variant.map_or("no variant".into(), |variant| variant.to_string())),
            ("Distinct strings", change(self.strings.count)),
            ("DEBUG log lines", change(self.log_lines)),
        ]);
        let rows = [("added", &self.strings.added), ("removed", &self.strings.removed)];
        document.table(
            &[],
            rows.into_iter().flat_map(|(label, texts)| texts.iter().map(move |text| [label.into(), text.clone()])),
        );
    }
}

/// The counts, and then what was added and removed if that can be known.
fn delta<T>(delta: &Delta<T>, word: impl Fn(&T) -> String) -> Vec<(&'static str, String)> {
    let mut facts = vec![("Count", change(delta.count))];
    if delta.observable {
        facts.extend([
            ("Added", list(delta.added.iter().map(&word))),
            ("Removed", list(delta.removed.iter().map(&word))),
        ]);
    } else {
        facts.push(("Changes", UNOBSERVABLE.into()));
    }
    facts
}

pub(super) fn growth(size: Size) -> String {
    maybe((size.old > 0).then(|| format!("{:+.1}%", 100.0 * size.delta as f64 / size.old as f64)))
}

fn image_row(image: &ImageDiff) -> [String; 8] {
    let role = match image.role {
        Role::Code => "code".into(),
        Role::Data => "data".into(),
        Role::Profiler | Role::Other => maybe(image.region.new.or(image.region.old)),
    };
    let delta = match (image.delta, image.region.old, image.region.new) {
        (Some(delta), ..) => signed(delta),
        (_, _, None) => "gone".into(),
        (_, None, _) => "new".into(),
        _ => UNOBSERVABLE.into(),
    };
    let similarity = image.similarity;
    [
        image.variant.to_string(),
        role,
        maybe(image.size.old.map(hex)),
        maybe(image.size.new.map(hex)),
        delta,
        maybe(similarity.map(|alike| if alike.identical { "identical".into() } else { hex(alike.shared_prefix) })),
        maybe(similarity.and_then(|alike| alike.block_similarity).map(percent)),
        maybe(similarity.and_then(|alike| alike.shifted_similarity).map(percent)),
    ]
}

fn relocation_row(table: &Relocation) -> [String; 4] {
    let (least, most) = (table.deltas.iter().copied().min(), table.deltas.iter().copied().max());
    let moved = match table.uniform {
        Some(0) => "nothing moved".into(),
        Some(delta) => format!("{}, uniformly", signed(delta)),
        None if table.only_default_moved => "only the default moved".into(),
        None => maybe(least.zip(most).map(|(least, most)| format!("{} to {}", signed(least), signed(most)))),
    };
    [
        table.variant.to_string(),
        change(table.offset.map(|offset| Some(hex(offset)))),
        change(table.entries.map(Some)),
        moved,
    ]
}
