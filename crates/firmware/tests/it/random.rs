//! Firmware with random rosters, names, registers, orders and addresses.

use std::collections::BTreeSet;

use serde_json::json;

use crate::container::{Images, open};
use crate::image::{DATA_BASE, DISPATCH_LOG, Image, Rng, cam};
use crate::{check, diff, inspect};

#[derive(Clone)]
struct Design {
    opcodes: BTreeSet<u32>,
    handlers: BTreeSet<String>,
    boot: u32,
    base: u32,
}

impl Design {
    /// Drops some of what `self` has, and adds some.
    fn next(&self, rng: &mut Rng) -> Self {
        let mut next = self.clone();
        next.opcodes.retain(|_| rng.below(8) > 0);
        next.handlers.retain(|_| rng.below(8) > 0);
        for _ in 0..12 {
            next.opcodes.insert(1 + rng.below(255));
            let letters = (0..3 + rng.below(12)).map(|_| char::from(b"abcXYZ_019"[rng.below(10) as usize]));
            next.handlers.insert(format!("H{}", String::from_iter(letters)));
        }
        Self {
            boot: 0x180 + 4 * rng.below(64),
            base: [0, (1 + rng.below(0x7fff)) << 20][rng.below(3) as usize / 2],
            ..next
        }
    }

    fn write_table(&self, rng: &mut Rng, code: &mut Image, data: &mut Image, [index, bound, table]: [u32; 3]) {
        let bias = 1 + rng.below(128.min(*self.opcodes.first().unwrap()));
        let last = self.opcodes.last().unwrap() - bias + rng.below(4);
        let (offset, default) = (0x800 + 4 * rng.below(16), 0x5000 + rng.below(0x100));
        // Handlers are shared, so the default need not be the commonest entry.
        let entry = |opcode| self.base + if self.opcodes.contains(&opcode) { 0x5200 + opcode % 2 } else { default };
        data.at(offset).words((bias..=bias + last).map(entry)).words([self.base + 0x5300; 2]);
        for step in rng.shuffled(0..3) {
            match step {
                0 => code.wide(0xc002 | index << 4 | index << 8 | bias.wrapping_neg() << 16),
                1 => code.movi(bound, last),
                _ => code.constant(table, DATA_BASE + offset),
            };
        }
        code.wide(0x2b007 | index << 4 | bound << 8).j(default);
        match rng.below(2) {
            0 => code.wide(0xa0_0000 | table << 4 | index << 8 | bound << 12),
            _ => code.wide(0x11_00e0 | index << 8 | index << 12).narrow(0xa | index << 4 | table << 8 | bound << 12),
        };
        code.narrow(8 | table << 4 | bound << 8).jx(table);
    }

    fn build(&self, rng: &mut Rng, images: &mut Images, core: &str, variant: &str) {
        let mut code =
            Image::noise(0x6000 + 16 * rng.below(64), rng.below(u32::MAX).into()).booting(self.boot, self.base + 0x90);
        let mut data = Image::data(0x4000);
        let registers = rng.shuffled(2..10);
        let site = 0x2000 + rng.below(0x1000);
        code.at(site);
        if variant == "DEBUG" {
            let line = 0x1000 + rng.below(0x100);
            data.at(line).log(DISPATCH_LOG);
            for name in rng.shuffled(&self.handlers) {
                let suffix = ["", "", "(SAVE)", " : micro-op : Step"][rng.below(4) as usize];
                data.put(&b"@PR"[rng.below(4) as usize..])
                    .log(&format!("{name}{suffix}"))
                    .log(&format!("{name}x took %d"));
            }
            // A longer chain, which no log call precedes.
            code.at(0x400).chain(&Vec::from_iter(1..100), [2, 3], 0x5200).at(site).log_call(line, 0x5800);
        }
        if core.ends_with("PE") {
            code.chain(&rng.shuffled(self.opcodes.iter().copied()), [registers[0], registers[1]], 0x5200);
        } else {
            self.write_table(rng, &mut code, &mut data, [registers[0], registers[1], registers[2]]);
        }
        images.variant(
            &format!("{core}_{variant}"),
            if self.base == 0 { "IRAM" } else { "SRAM" },
            &code.bytes,
            &data.bytes,
        );
        images.add(format!("{core}_PROF_CAM"), cam(&Vec::from_iter(self.opcodes.iter().copied().take(63))));
        images.add(format!("{core}_PROF_TABLE"), vec![0; 0x2000]);
    }
}

#[test]
fn random_designs_are_recovered_and_compared() {
    let generations = ["CAYMAN", "MARIANA", "MARIANA_PLUS", "MAVERICK"];
    for seed in 0..12 {
        let (rng, mut images) = (&mut Rng::new(seed), Images::default());
        let variant = if seed % 3 == 0 { "PERF" } else { "DEBUG" };
        let engines = ["PE", "DVE"].map(|engine| {
            let mut design = Design { opcodes: BTreeSet::new(), handlers: BTreeSet::new(), boot: 0, base: 0 };
            let designs = generations.map(|generation| {
                design = design.next(rng);
                design.build(rng, &mut images, &format!("{generation}_NX_{engine}"), variant);
                (format!("{generation}/{engine}"), design.clone())
            });
            (if engine == "PE" { "compare_chain" } else { "biased_table" }, designs)
        });
        let library = open(&Images(rng.shuffled(images.0)).shared(["-O2", "-O2 -s"][seed as usize % 2])).unwrap();
        for (style, designs) in &engines {
            for (core, design) in designs {
                println!("seed {seed}, {core}");
                check!(inspect(&library, core),
                    "/dispatch/style": style, "/opcodes": (design.opcodes), "/boot/base": (design.base),
                    "/handlers": ((variant == "DEBUG").then_some(&design.handlers)),
                );
            }
            for [(old_core, old), (new_core, new)] in designs.array_windows() {
                let diff = diff(&library, old_core, new_core);
                check!(diff,
                    "/verdict": (if (old.base == 0) == (new.base == 0) { "recompile" } else { "independent" }),
                    "/reset_shift": (i64::from(new.boot) - i64::from(old.boot)),
                    "/opcodes/added": (&new.opcodes - &old.opcodes), "/opcodes/removed": (&old.opcodes - &new.opcodes),
                    "/cam/added": (&new.opcodes - &old.opcodes),
                );
                if variant == "DEBUG" {
                    assert_eq!(diff["handlers"]["added"], json!(&new.handlers - &old.handlers));
                    assert_eq!(diff["handlers"]["removed"], json!(&old.handlers - &new.handlers));
                }
            }
        }
    }
}
