//! Groups, pairs, streams and argument tables, from text to a NEFF and back.

use hadal_asm::Loaded;
use hadal_neff::{Collectives, Neff};

use crate::{assembled, refused};

const PERMUTE: &str = "
.temporary a f32[8]
.temporary b f32[8]
.list both = [a, b]
.engine pool
    trigger_collective2 kind=permute src=a[8] update=s8+1
    collective_extension dst=b+0x10[2,2:1] group=1 stream=2 scratch=sbuf+0x100
    trigger_collective2 kind=all_reduce op=max src=both[16] dtype=bf16
    collective_extension dst=sbuf+0x40[4,128:{PARTITION}] stray=[60:0x01]
    send_receive send peer=3 variable=a size=32
    sb2sb_collective dst=sbuf[4] src=sbuf+0x40[4]
";

fn through_a_file(loaded: &Loaded) -> Loaded {
    let bytes = loaded.neff.archive().unwrap().to_bytes().unwrap();
    Loaded::of(Neff::from_bytes(&bytes).unwrap()).unwrap()
}

#[test]
fn declarations_and_instructions_survive_a_neff_and_its_assembly() {
    let first = assembled(&format!(
        ".groups [[0, 1], [3, 2]]\n.groups []\n.pairs []\n.pairs [[0, 1], [1, 0]]\n.streams 4{PERMUTE}"
    ));
    let text = through_a_file(&first).assembly().unwrap();
    assert!(text.contains("collective_extension dst=b+0x10[2,2:1] group=1 stream=2 scratch=sbuf+0x100\n"), "{text}");
    let [first, second] = [first, hadal_asm::assemble(&text, "again.hasm").unwrap()].map(|it| it.neff.cores[0].clone());
    let wanted = Collectives {
        replica_groups: vec![vec![vec![0, 1], vec![3, 2]], vec![]],
        src_target_pairs: vec![vec![], vec![[0, 1], [1, 0]]],
        streams: 4,
    };
    assert_eq!(second.collectives, wanted);
    assert_eq!(
        (&second.streams[2].instructions, &second.variables),
        (&first.streams[2].instructions, &first.variables)
    );
}

#[test]
fn an_argument_table_survives_and_its_positions_stay_numbers() {
    let first = assembled(
        ".input x u32[1]
         .output y u32[1]
         .arguments swapped = [y, x]
         .engine sp
             call name=f arguments=swapped
         function name=f
             dma dst=table(0)[4] src=table(1)[4] semaphore=s16
             return",
    );
    let text = through_a_file(&first).assembly().unwrap();
    assert!(text.contains(".arguments swapped = [y, x]\n") && text.contains("dst=table(0)[4]"), "{text}");
    assert_eq!(
        hadal_asm::assemble(&text, "again.hasm").unwrap().neff.cores[0].variables,
        first.neff.cores[0].variables
    );
}

#[test]
fn by_default_all_ranks_are_one_group_and_there_are_enough_streams() {
    let collectives = |text| assembled(text).neff.cores[0].collectives.clone();
    assert_eq!(collectives(PERMUTE), Collectives { replica_groups: vec![vec![]], streams: 3, ..Default::default() });
    assert_eq!(collectives(".engine sp\nnop"), Collectives::default());
}

#[test]
fn a_list_of_the_wrong_shape_is_refused() {
    assert!(refused(".groups [0, 1]").to_string().contains("lists within a list"));
    assert!(refused(".pairs [[0, 1, 2]]").to_string().contains("a pair is two ranks"));
}
