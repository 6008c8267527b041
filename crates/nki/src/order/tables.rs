//! Shares the activation functions out among sets of tables, and loads a set wherever another is needed.

use hadal_asm::{CoreBuilder, own_tables};
use hadal_isa::layout::TableLoad;
use hadal_isa::{Events, Function, Instruction, Op};

use super::semaphores::Placed;
use crate::code::Code;
use crate::error::{Error, Result};

fn function(op: &Op) -> Option<Function> {
    match op {
        Op::Activate(op) => Some(op.function),
        Op::Activate2(op) => Some(op.function),
        _ => None,
    }
}

/// The functions of each set. A function goes into every set that has room for it, so that fewer loads are needed.
pub(crate) fn declare(code: &Code, core: &mut CoreBuilder) -> Result<Vec<Vec<Function>>> {
    let mut functions = Vec::new();
    for function in code.steps.iter().filter_map(|step| function(&step.op)) {
        functions.extend(Some(function).filter(|function| !functions.contains(function)));
    }
    let fits = |set: &[Function]| own_tables("", set).is_ok();
    let mut sets = Vec::from_iter(Some(functions.clone()).filter(|all| !all.is_empty() && fits(all)));
    while let Some(&homeless) = functions.iter().find(|function| !sets.iter().any(|set| set.contains(function))) {
        let (placed, others): (Vec<_>, Vec<_>) =
            functions.iter().partition(|function| sets.iter().any(|set| set.contains(function)));
        let mut set = vec![homeless];
        for function in others.into_iter().chain(placed).filter(|&function| function != homeless) {
            set.push(function);
            if !fits(&set) {
                set.pop();
            }
        }
        sets.push(set);
    }
    for (number, set) in sets.iter().enumerate() {
        own_tables(&format!("set{number}"), set).and_then(|tables| core.tables(tables)).map_err(Error::record)?;
    }
    Ok(sets)
}

/// Adds the loads to ACT's stream. Each goes before the waits of its activation, so that it overlaps them.
pub(crate) fn load(stream: Vec<Placed>, sets: &[Vec<Function>]) -> Vec<Placed> {
    let load = |set: usize, call| Placed {
        instruction: Instruction::new(Op::ActivationTableLoad(TableLoad { set: set as u8 }), Events::default()),
        call,
        touches_tiles: false,
    };
    let needs = |placed: &Placed| function(&placed.instruction.op);
    if let ([_], Some(first)) = (sets, stream.iter().find(|placed| needs(placed).is_some())) {
        return [load(0, first.call)].into_iter().chain(stream).collect();
    }
    let (mut loaded, mut result) = (None::<usize>, Vec::with_capacity(stream.len()));
    for (position, placed) in stream.iter().enumerate() {
        if matches!(placed.instruction.op, Op::Label(_)) {
            loaded = None;
        }
        if needs(placed).is_some_and(|function| loaded.is_none_or(|set| !sets[set].contains(&function))) {
            let lasts = |set: &usize| {
                stream[position..].iter().filter_map(needs).take_while(|it| sets[*set].contains(it)).count()
            };
            loaded = (0..sets.len()).max_by_key(lasts);
            let waits = result
                .iter()
                .rev()
                .take_while(|it: &&Placed| matches!(it.instruction.op, Op::EventSemaphore(_)))
                .count();
            result.splice(result.len() - waits..result.len() - waits, loaded.map(|set| load(set, placed.call)));
        }
        result.push(*placed);
    }
    result
}
