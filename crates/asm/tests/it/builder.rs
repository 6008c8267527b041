//! Programs that are made without text.

use hadal_asm::{BlockOptions, Builder, CoreBuilder, Loaded, assemble, own_tables};
use hadal_isa::{Engine, Events, Function, Generation, Instruction, Op, layout};
use hadal_neff::{Descriptor, DmaOp, DmaType, Neff, Pattern, SourceLine};
use hadal_numerics::Format;

/// Every kind of declaration and of descriptor.
pub const EVERYTHING: &str = r#"
.target trn2
.fp8 emax_fp8_e4m3=8 ocp_sat=true
.input x f32[128, 4]
.input nibbles e2m1[8]
.input quads float8_e4m3fn_x4[2]
.output y bf16[128, 8] alias=x
.constant c u8[3] = 1, 2, 3
.scratch s f32[128, 4] offset=128
.pointer p = s
.semaphore done = 9
.register count = 2
.tables first = relu, copy
.queue z kind=in owner=act engines=4 semaphores=[s3, s4] indirect=true instances=[z0, z1]
.core 1
.temporary t u8[64]
.remote s
.engine dve
again: branch target=again
.core 0
.remote t
.remote SB
.engine sp
.block z1 semaphore=done event=3
    .cast x -> sb+64 bf16[8, 128:PARTITION]
    .transpose x [16, 128:16] -> sb [512, 4:PARTITION]
.source "a.py" 5 kernel=k
.block a remote=[s5] id=7
    .copy sb [4, 2:PARTITION] -> "SB{1}" [4, 2:PARTITION]
.source "b.py" 5
.block a function=f
    .fma x scale=0.1, s -> s
    .max x, s -> s constant=-1.5
.block a
    .copy t+8 [8] -> c [1, 8:0]
    dma_trigger queue=a block=7 wait=done>=count
    dma dst=table(s)[16] src=table(y)[16] semaphore=done
"#;

/// All that a program's model says.
pub fn meaning(neff: &Neff) -> String {
    let mut text = format!("{} {:?} {:?}\n", neff.target, neff.inputs, neff.outputs);
    for (index, core) in neff.cores.iter().enumerate() {
        text += &format!("{:?}\n{:?}\n{:?}\n{:?}\n", core.variables, core.queues, core.fp8, core.names);
        text += &format!("{:?}\n", core.activation_sets);
        for (engine, stream) in core.streams.iter().enumerate() {
            let lines = Vec::from_iter((0..stream.len()).map(|at| neff.source_line(index, engine, at)));
            let blocks = Vec::from_iter((0..stream.blocks.len()).map(|at| neff.block_source_line(index, engine, at)));
            text += &format!("{:?} {lines:?}\n{:?} {blocks:?}\n", stream.instructions, stream.blocks);
            text += &format!("{:?}\n", stream.functions);
        }
    }
    text
}

pub fn saved_and_opened(loaded: &Loaded) -> Neff {
    Neff::from_bytes(&loaded.neff.archive().unwrap().to_bytes().unwrap()).unwrap()
}

#[test]
fn a_saved_program_means_what_was_built() {
    let built = assemble(EVERYTHING, "all.hasm").unwrap();
    assert_eq!(meaning(&saved_and_opened(&built)), meaning(&built.neff));
}

#[test]
fn typed_parts_give_what_their_text_gives() -> Result<(), Box<dyn std::error::Error>> {
    let line = || Some(SourceLine::new("k.py".into(), 3));
    let mut builder = Builder::new("k.neff", Generation::Cayman);
    builder.input("x", Format::F32, &[4])?;
    let core = builder.core(0);
    let x = Pattern::new(core.variable("x").unwrap(), 0, DmaType::Fp32, &[(16, 1)])?;
    let sbuf = Pattern::new(CoreBuilder::SBUF, 32, DmaType::Fp32, &[(16, 1)])?;
    core.block(Engine::Sp, "q", BlockOptions { semaphore: Some(5), line: line(), ..BlockOptions::default() })?;
    core.descriptor(Engine::Sp, Descriptor::new(DmaOp::Copy, &[x], sbuf)?)?;
    let declared = builder.clone();

    let stream = builder.core(0).stream(Engine::Sp);
    let label = layout::Label { id: stream.new_label(), ..Default::default() };
    stream.push(&Instruction::new(Op::Label(label), Events::default()), line(), &[]);
    stream.push(&Instruction::new(Op::Nop(Default::default()), Events::default()), line(), &[]);
    let text = ".target trn2\n.input x f32[4]\n.engine sp\n.source \"k.py\" 3\n.block q semaphore=5
        .copy x -> sb+32 [16]\nlabel id=0\nnop";
    assert_eq!(meaning(&builder.finish()?.neff), meaning(&assemble(text, "k.hasm")?.neff));
    assert_eq!(declared.finish().unwrap_err().to_string(), "the program has no instructions");
    Ok(())
}

#[test]
fn parts_that_lead_nowhere_are_refused() {
    let refusal = |add: fn(&mut CoreBuilder)| {
        let mut builder = Builder::new("", Generation::Cayman);
        let nop = Instruction::new(Op::Nop(Default::default()), Events::default());
        builder.core(0).stream(Engine::Pe).push(&nop, None, &[]);
        add(builder.core(0));
        builder.finish().unwrap_err().to_string()
    };
    assert_eq!(refusal(|core| _ = core.pointer("p", 9)), "there is no variable 9");
    assert_eq!(refusal(|core| _ = core.remote("t")), "no core owns the remote variable t{1}");
    let stray_tile = |core: &mut CoreBuilder| {
        core.stream(Engine::Sp).push(&Instruction::new(Op::Nop(Default::default()), Events::default()), None, &[0]);
    };
    assert!(refusal(stray_tile).contains("a tile that does not exist"));
}

#[test]
fn tables_are_fitted_once() {
    let fit = |functions: &[Function]| own_tables("set", functions).unwrap().buckets;
    let (relu, square) = (Function::RELU, Function::SQUARE);
    // Another test can hold the cache's lock at any one moment, and the set is then fitted again.
    assert!((0..10).any(|_| fit(&[relu, square]).as_ptr() == fit(&[square, relu, relu]).as_ptr()));
}
