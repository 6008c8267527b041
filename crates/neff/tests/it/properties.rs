//! Seeded properties of the container.

use hadal_neff::{Archive, Neff, VariableKind};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::{edited, file, sample, tar, with};

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

/// What the machine relies on in any program that opens.
fn assert_in_range(neff: &Neff) {
    for core in &neff.cores {
        for variable in &core.variables {
            match variable.kind {
                VariableKind::Input(index) => assert!(index < neff.inputs.len()),
                VariableKind::Output(index) => assert!(index < neff.outputs.len()),
                VariableKind::Remote { core, variable } => {
                    assert!(neff.cores[core].variables.len() > variable as usize)
                }
                _ => {}
            }
        }
        for block in core.streams.iter().flat_map(|stream| &stream.blocks) {
            let mut sides = block.descriptors.iter().flat_map(|one| one.sources().iter().chain([&one.to]));
            assert!(block.queue < core.queues.len() && sides.all(|side| core.variables.len() > side.variable as usize));
        }
    }
}

/// The JSON pointers of everything within a value.
fn pointers(value: &Value, at: &str) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(entries) => entries.iter().map(|(key, child)| (key.clone(), child)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(index, child)| (index.to_string(), child)).collect(),
        _ => Vec::new(),
    };
    let below = children.into_iter().flat_map(|(key, child)| pointers(child, &format!("{at}/{key}")));
    below.chain([at.to_owned()]).collect()
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn any_members_survive_packing(members in btree_map("[a-zé ]{1,90}(/[a-z]{1,120}){0,2}", vec(any::<u8>(), 0..700), 0..5)) {
        let archive = members.into_iter().fold(Archive::default(), |archive, (name, data)| with(archive, &name, data));
        prop_assert!(Archive::from_bytes(&archive.to_bytes()?)?.members().eq(archive.members()));
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn an_accepted_name_stays_inside(name in r"(\.\.|\.|/|\\|a){1,7}") {
        let mut archive = Archive::default();
        if archive.insert(&name, "").is_ok() {
            let (kept, _) = archive.members().next().unwrap();
            prop_assert!(kept.split(['/', '\\']).all(|part| !matches!(part, "" | "." | "..")));
        }
    }

    #[test]
    fn damaged_bytes_are_refused_or_in_range(packaging in 1..=2u64, damage in vec(any::<(Index, u8)>(), 1..4)) {
        let mut bytes = file(packaging, &tar(&sample(), ""));
        for (at, byte) in damage {
            *at.get_mut(&mut bytes) = byte;
        }
        Neff::from_bytes(&bytes).iter().for_each(assert_in_range);
    }

    #[test]
    fn odd_json_is_refused_or_in_range(
        member in select(vec!["neff.json", "kelf-0.json", "sg00/def.json", "sg00/SP.json"]),
        place: Index,
        odd in select(vec![
            json!(null), json!(-1), json!(0), json!(3), json!(u64::MAX), json!(1e300), json!(""), json!("SB{0}"),
            json!("SB{9}"), json!("remote"), json!([]), json!({}), json!([i64::MIN]), json!([1, 1, 1, 1, 1]),
        ]),
    ) {
        let archive = edited(sample(), member, |value| {
            let pointer = place.get(&pointers(value, "")).clone();
            *value.pointer_mut(&pointer).unwrap() = odd;
        });
        Neff::new(archive).iter().for_each(assert_in_range);
    }

    #[test]
    fn arbitrary_debug_records_give_no_line_beyond_the_stream(slots in vec(0..64u8, 0..40), backend in vec(any::<u8>(), 0..40)) {
        let neff = Neff::new(with(with(sample(), "sg00/slots.dbg", slots), "sg00/backend.dbg", backend))?;
        prop_assert_eq!(neff.source_line(0, 4, 2), None);
    }
}
