//! The disassembly.

use super::words::percent;
use super::{Document, Report};
use crate::Listing;
use crate::xtensa::Coverage;

impl Report for Listing {
    fn document(&self) -> Document {
        let gap = |from: usize, to: usize| {
            (from < to).then(|| [String::new(), String::new(), format!("({} bytes not reached)", to - from)])
        };
        let (mut rows, mut end) = (Vec::new(), 0);
        for line in &self.instructions {
            let offset = line.address.wrapping_sub(self.base) as usize;
            rows.extend(gap(end, offset));
            rows.push([format!("{:08x}", line.address), line.bytes.clone(), line.text.clone()]);
            end = end.max(offset + line.length);
        }
        let Coverage { size, covered, instructions, bundles, unknown, overlaps, indirect } = self.coverage;
        rows.extend(gap(end, size));
        let mut document = Document::new(format!("{} at {:#x}", self.image, self.base));
        document.table(&["Address", "Bytes", "Instruction"], rows);
        document.heading("Coverage");
        document.facts([
            ("Bytes covered", format!("{covered} of {size} ({})", percent(covered as f64 / size as f64))),
            (
                "Instructions",
                format!("{instructions}, of which {bundles} bundles, {unknown} unknown and {overlaps} overlapping"),
            ),
            ("Indirect targets unknown", indirect.to_string()),
        ]);
        document
    }
}
