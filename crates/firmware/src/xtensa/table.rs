//! The encodings: the core instructions, with the density, window, loop, multiply and `const16` options.

/// What an instruction does to the flow of control and to the address registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    /// Leaves the registers alone.
    Plain,
    /// Writes its first operand.
    Write,
    /// May write any register.
    Opaque,
    Branch,
    Jump,
    Call,
    /// Ends a path.
    Stop,
}

/// Where an operand's bits are, and how they are read. `R`, `S` and `T` are the three register fields.
#[derive(Clone, Copy, Debug)]
pub(super) enum Field {
    R,
    S,
    T,
    /// Unsigned: its lowest bit, its width, and a factor.
    Unsigned(u32, u32, i32),
    /// Signed: its lowest bit, its width, and a factor.
    Signed(u32, u32, i32),
    /// Four bits from this one, plus a number.
    Nibble(u32, i32),
    /// Four bits from the first, below the bit at the second.
    Five(u32, u32),
    LeftShift,
    Movi,
    NarrowMovi,
    NarrowAddi,
    Compared,
    ComparedUnsigned,
    /// A signed distance in the bits from this one up.
    Relative(u32),
    NarrowForward,
    LoopEnd,
    Callee,
    Literal,
}

pub(super) struct Row {
    pub op: Op,
    pub mnemonic: &'static str,
    pub mask: u32,
    pub value: u32,
    pub effect: Effect,
    pub fields: &'static [Field],
}

macro_rules! encodings {
    ($($op:ident $mnemonic:literal $mask:literal $value:literal $effect:ident [$($field:expr),*];)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Op { $($op,)* }

        /// In the order of [`Op`]. The first row that matches is the instruction.
        pub(super) const ROWS: &[Row] = {
            use Field::*;
            &[$(Row { op: Op::$op, mnemonic: $mnemonic, mask: $mask, value: $value, effect: Effect::$effect, fields: &[$($field),*] },)*]
        };
    };
}

encodings! {
    Ill      "ill"      0xffffff 0x000000 Stop   [];
    Ret      "ret"      0xfff0ff 0x000080 Stop   [];
    Retw     "retw"     0xfff0ff 0x000090 Stop   [];
    Jx       "jx"       0xfff0ff 0x0000a0 Jump   [S];
    Callx0   "callx0"   0xfff0ff 0x0000c0 Call   [S];
    Callx4   "callx4"   0xfff0ff 0x0000d0 Call   [S];
    Callx8   "callx8"   0xfff0ff 0x0000e0 Call   [S];
    Callx12  "callx12"  0xfff0ff 0x0000f0 Call   [S];
    Movsp    "movsp"    0xfff00f 0x001000 Write  [T, S];
    Isync    "isync"    0xffffff 0x002000 Plain  [];
    Rsync    "rsync"    0xffffff 0x002010 Plain  [];
    Esync    "esync"    0xffffff 0x002020 Plain  [];
    Dsync    "dsync"    0xffffff 0x002030 Plain  [];
    Memw     "memw"     0xffffff 0x0020c0 Plain  [];
    Extw     "extw"     0xffffff 0x0020d0 Plain  [];
    Nop      "nop"      0xffffff 0x0020f0 Plain  [];
    Rfe      "rfe"      0xffffff 0x003000 Stop   [];
    Rfde     "rfde"     0xffffff 0x003200 Stop   [];
    Rfwo     "rfwo"     0xffffff 0x003400 Stop   [];
    Rfwu     "rfwu"     0xffffff 0x003500 Stop   [];
    Rfi      "rfi"      0xfff0ff 0x003010 Stop   [Nibble(8, 0)];
    Break    "break"    0xfff00f 0x004000 Plain  [Nibble(8, 0), Nibble(4, 0)];
    Syscall  "syscall"  0xffffff 0x005000 Opaque [];
    Halt     "halt"     0xffff0f 0x005200 Stop   [Nibble(4, 0)];
    Rsil     "rsil"     0xfff00f 0x006000 Write  [T, Nibble(8, 0)];
    Waiti    "waiti"    0xfff0ff 0x007000 Plain  [Nibble(8, 0)];
    And      "and"      0xff000f 0x100000 Write  [R, S, T];
    Or       "or"       0xff000f 0x200000 Write  [R, S, T];
    Xor      "xor"      0xff000f 0x300000 Write  [R, S, T];
    Ssr      "ssr"      0xfff0ff 0x400000 Plain  [S];
    Ssl      "ssl"      0xfff0ff 0x401000 Plain  [S];
    Ssa8l    "ssa8l"    0xfff0ff 0x402000 Plain  [S];
    Ssa8b    "ssa8b"    0xfff0ff 0x403000 Plain  [S];
    Ssai     "ssai"     0xfff0ef 0x404000 Plain  [Five(8, 4)];
    Rotw     "rotw"     0xffff0f 0x408000 Opaque [Signed(4, 4, 1)];
    Nsa      "nsa"      0xfff00f 0x40e000 Write  [T, S];
    Nsau     "nsau"     0xfff00f 0x40f000 Write  [T, S];
    Neg      "neg"      0xff0f0f 0x600000 Write  [R, T];
    Abs      "abs"      0xff0f0f 0x600100 Write  [R, T];
    Add      "add"      0xff000f 0x800000 Write  [R, S, T];
    Addx2    "addx2"    0xff000f 0x900000 Write  [R, S, T];
    Addx4    "addx4"    0xff000f 0xa00000 Write  [R, S, T];
    Addx8    "addx8"    0xff000f 0xb00000 Write  [R, S, T];
    Sub      "sub"      0xff000f 0xc00000 Write  [R, S, T];
    Subx2    "subx2"    0xff000f 0xd00000 Write  [R, S, T];
    Subx4    "subx4"    0xff000f 0xe00000 Write  [R, S, T];
    Subx8    "subx8"    0xff000f 0xf00000 Write  [R, S, T];
    Slli     "slli"     0xef000f 0x010000 Write  [R, S, LeftShift];
    Srai     "srai"     0xef000f 0x210000 Write  [R, T, Five(8, 20)];
    Srli     "srli"     0xff000f 0x410000 Write  [R, T, Nibble(8, 0)];
    Xsr      "xsr"      0xff000f 0x610000 Write  [T, Unsigned(8, 8, 1)];
    Src      "src"      0xff000f 0x810000 Write  [R, S, T];
    Srl      "srl"      0xff0f0f 0x910000 Write  [R, T];
    Sll      "sll"      0xff00ff 0xa10000 Write  [R, S];
    Sra      "sra"      0xff0f0f 0xb10000 Write  [R, T];
    Mul16u   "mul16u"   0xff000f 0xc10000 Write  [R, S, T];
    Mul16s   "mul16s"   0xff000f 0xd10000 Write  [R, S, T];
    Mull     "mull"     0xff000f 0x820000 Write  [R, S, T];
    Muluh    "muluh"    0xff000f 0xa20000 Write  [R, S, T];
    Mulsh    "mulsh"    0xff000f 0xb20000 Write  [R, S, T];
    Quou     "quou"     0xff000f 0xc20000 Write  [R, S, T];
    Quos     "quos"     0xff000f 0xd20000 Write  [R, S, T];
    Remu     "remu"     0xff000f 0xe20000 Write  [R, S, T];
    Rems     "rems"     0xff000f 0xf20000 Write  [R, S, T];
    Rsr      "rsr"      0xff000f 0x030000 Write  [T, Unsigned(8, 8, 1)];
    Wsr      "wsr"      0xff000f 0x130000 Plain  [T, Unsigned(8, 8, 1)];
    Sext     "sext"     0xff000f 0x230000 Write  [R, S, Nibble(4, 7)];
    Clamps   "clamps"   0xff000f 0x330000 Write  [R, S, Nibble(4, 7)];
    Min      "min"      0xff000f 0x430000 Write  [R, S, T];
    Max      "max"      0xff000f 0x530000 Write  [R, S, T];
    Minu     "minu"     0xff000f 0x630000 Write  [R, S, T];
    Maxu     "maxu"     0xff000f 0x730000 Write  [R, S, T];
    Moveqz   "moveqz"   0xff000f 0x830000 Write  [R, S, T];
    Movnez   "movnez"   0xff000f 0x930000 Write  [R, S, T];
    Movltz   "movltz"   0xff000f 0xa30000 Write  [R, S, T];
    Movgez   "movgez"   0xff000f 0xb30000 Write  [R, S, T];
    Extui    "extui"    0x0e000f 0x040000 Write  [R, T, Five(8, 16), Nibble(20, 1)];
    L32r     "l32r"     0x00000f 0x000001 Write  [T, Literal];
    L8ui     "l8ui"     0x00f00f 0x000002 Write  [T, S, Unsigned(16, 8, 1)];
    L16ui    "l16ui"    0x00f00f 0x001002 Write  [T, S, Unsigned(16, 8, 2)];
    L32i     "l32i"     0x00f00f 0x002002 Write  [T, S, Unsigned(16, 8, 4)];
    S8i      "s8i"      0x00f00f 0x004002 Plain  [T, S, Unsigned(16, 8, 1)];
    S16i     "s16i"     0x00f00f 0x005002 Plain  [T, S, Unsigned(16, 8, 2)];
    S32i     "s32i"     0x00f00f 0x006002 Plain  [T, S, Unsigned(16, 8, 4)];
    L16si    "l16si"    0x00f00f 0x009002 Write  [T, S, Unsigned(16, 8, 2)];
    Movi     "movi"     0x00f00f 0x00a002 Write  [T, Movi];
    Addi     "addi"     0x00f00f 0x00c002 Write  [T, S, Signed(16, 8, 1)];
    Addmi    "addmi"    0x00f00f 0x00d002 Write  [T, S, Signed(16, 8, 256)];
    Const16  "const16"  0x00000f 0x000004 Write  [T, Unsigned(8, 16, 1)];
    Call0    "call0"    0x00003f 0x000005 Call   [Callee];
    Call4    "call4"    0x00003f 0x000015 Call   [Callee];
    Call8    "call8"    0x00003f 0x000025 Call   [Callee];
    Call12   "call12"   0x00003f 0x000035 Call   [Callee];
    J        "j"        0x00003f 0x000006 Jump   [Relative(6)];
    Beqz     "beqz"     0x0000ff 0x000016 Branch [S, Relative(12)];
    Bnez     "bnez"     0x0000ff 0x000056 Branch [S, Relative(12)];
    Bltz     "bltz"     0x0000ff 0x000096 Branch [S, Relative(12)];
    Bgez     "bgez"     0x0000ff 0x0000d6 Branch [S, Relative(12)];
    Beqi     "beqi"     0x0000ff 0x000026 Branch [S, Compared, Relative(16)];
    Bnei     "bnei"     0x0000ff 0x000066 Branch [S, Compared, Relative(16)];
    Blti     "blti"     0x0000ff 0x0000a6 Branch [S, Compared, Relative(16)];
    Bgei     "bgei"     0x0000ff 0x0000e6 Branch [S, Compared, Relative(16)];
    Entry    "entry"    0x0000ff 0x000036 Opaque [S, Unsigned(12, 12, 8)];
    Bf       "bf"       0x00f0ff 0x000076 Branch [Nibble(8, 0), Relative(16)];
    Bt       "bt"       0x00f0ff 0x001076 Branch [Nibble(8, 0), Relative(16)];
    Loop     "loop"     0x00f0ff 0x008076 Branch [S, LoopEnd];
    Loopnez  "loopnez"  0x00f0ff 0x009076 Branch [S, LoopEnd];
    Loopgtz  "loopgtz"  0x00f0ff 0x00a076 Branch [S, LoopEnd];
    Bltui    "bltui"    0x0000ff 0x0000b6 Branch [S, ComparedUnsigned, Relative(16)];
    Bgeui    "bgeui"    0x0000ff 0x0000f6 Branch [S, ComparedUnsigned, Relative(16)];
    Bnone    "bnone"    0x00f00f 0x000007 Branch [S, T, Relative(16)];
    Beq      "beq"      0x00f00f 0x001007 Branch [S, T, Relative(16)];
    Blt      "blt"      0x00f00f 0x002007 Branch [S, T, Relative(16)];
    Bltu     "bltu"     0x00f00f 0x003007 Branch [S, T, Relative(16)];
    Ball     "ball"     0x00f00f 0x004007 Branch [S, T, Relative(16)];
    Bbc      "bbc"      0x00f00f 0x005007 Branch [S, T, Relative(16)];
    Bbci     "bbci"     0x00e00f 0x006007 Branch [S, Five(4, 12), Relative(16)];
    Bany     "bany"     0x00f00f 0x008007 Branch [S, T, Relative(16)];
    Bne      "bne"      0x00f00f 0x009007 Branch [S, T, Relative(16)];
    Bge      "bge"      0x00f00f 0x00a007 Branch [S, T, Relative(16)];
    Bgeu     "bgeu"     0x00f00f 0x00b007 Branch [S, T, Relative(16)];
    Bnall    "bnall"    0x00f00f 0x00c007 Branch [S, T, Relative(16)];
    Bbs      "bbs"      0x00f00f 0x00d007 Branch [S, T, Relative(16)];
    Bbsi     "bbsi"     0x00e00f 0x00e007 Branch [S, Five(4, 12), Relative(16)];
    L32iN    "l32i.n"   0x00000f 0x000008 Write  [T, S, Unsigned(12, 4, 4)];
    S32iN    "s32i.n"   0x00000f 0x000009 Plain  [T, S, Unsigned(12, 4, 4)];
    AddN     "add.n"    0x00000f 0x00000a Write  [R, S, T];
    AddiN    "addi.n"   0x00000f 0x00000b Write  [R, S, NarrowAddi];
    MoviN    "movi.n"   0x00008f 0x00000c Write  [S, NarrowMovi];
    BeqzN    "beqz.n"   0x0000cf 0x00008c Branch [S, NarrowForward];
    BnezN    "bnez.n"   0x0000cf 0x0000cc Branch [S, NarrowForward];
    MovN     "mov.n"    0x00f00f 0x00000d Write  [T, S];
    RetN     "ret.n"    0x00f0ff 0x00f00d Stop   [];
    RetwN    "retw.n"   0x00f0ff 0x00f01d Stop   [];
    BreakN   "break.n"  0x00f0ff 0x00f02d Plain  [Nibble(8, 0)];
    NopN     "nop.n"    0x00ffff 0x00f03d Plain  [];
    IllN     "ill.n"    0x00ffff 0x00f06d Stop   [];
    Bundle   "flix"     0x00000e 0x00000e Opaque [];
    Unknown  "unknown"  0x000000 0x000000 Opaque [];
}
