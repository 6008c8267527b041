//! The calls of a kernel as text, to show what a pass has done.

use std::fmt::{self, Write};

use crate::kernel::{Kernel, PsumFlags, Tiles};
use crate::record::{Dynamic, Op, View, Wish};

/// A view is `name@ADDRESS.pFIRST+BYTE[count:step, ...]`, without the parts that it does not have.
fn view(text: &mut String, tiles: &Tiles, it: &View) -> fmt::Result {
    let tile = &tiles[it.storage];
    write!(text, "{}", tile.storage.name)?;
    if let Some(address) = tile.address {
        write!(text, "@{address:#x}")?;
    }
    if it.partition != 0 {
        write!(text, ".p{}", it.partition)?;
    }
    if it.offset != 0 {
        write!(text, "+{}", it.offset)?;
    }
    let dims = Vec::from_iter(
        it.dims.iter().map(|&(step, count)| if step == 1 { count.to_string() } else { format!("{count}:{step}") }),
    );
    write!(text, "[{}]", dims.join(","))?;
    match it.dynamic.as_deref() {
        None => Ok(()),
        Some(Dynamic::Register { index, .. }) => write!(text, " by r{index}"),
        Some(Dynamic::Scalar { index, .. } | Dynamic::Vector { index, .. } | Dynamic::Indirect { index, .. }) => {
            write!(text, " by ").and_then(|()| view(text, tiles, index))
        }
    }
}

/// A line for each call: its source line, its name, its engine, what it writes, what it reads, and its flags.
pub(crate) fn calls(kernel: &mut Kernel) -> Result<String, fmt::Error> {
    let mut text = String::new();
    for (number, core) in kernel.cores.iter_mut().enumerate() {
        writeln!(text, "core {number}")?;
        for call in &mut core.calls {
            let name: String = format!("{:?}", call.op).chars().take_while(|it| it.is_alphanumeric()).collect();
            write!(text, "{:>5}  {name}", kernel.settings.lines[call.line as usize].1)?;
            let engine = if let Op::DmaCopy { engine, .. } = call.op { Some(engine) } else { call.op.engine() };
            if let Some(engine) = engine.filter(|engine| *engine != Wish::Unknown) {
                write!(text, " on {}", engine.engine())?;
            }
            let mut sides = [Vec::new(), Vec::new()];
            call.op.each_operand(|it, role| {
                let mut text = String::new();
                sides[usize::from(role.writes())].extend(view(&mut text, &kernel.tiles, it).ok().map(|()| text));
            });
            let [read, written] = sides.map(|side| side.join(", "));
            let PsumFlags { first, onto, last, .. } = call.flags;
            let flags =
                [(first, " first"), (onto, " onto"), (last, " last")].map(|(set, name)| if set { name } else { "" });
            let arrow = if read.is_empty() { "" } else { " <- " };
            writeln!(text, "{}", format!("  {written}{arrow}{read}{}", flags.concat()).trim_end())?;
        }
    }
    Ok(text)
}
