//! The statements that declare what collectives name by number.

use super::{Program, Statement};
use crate::error::{Parsed, Problem};

impl Statement<'_, '_> {
    /// `[[RANK, ...], ...]`, with the place of each inner list.
    fn lists_of_ranks(&mut self) -> Parsed<Vec<(usize, Vec<u32>)>> {
        self.cursor.expect("[")?;
        self.cursor.list("]", |cursor| {
            let at = cursor.at();
            cursor.expect("[").map_err(|problem| problem.hint("write lists within a list, as in `[[0, 1]]`"))?;
            Ok((at, cursor.list("]", |cursor| self.scope.integer(cursor))?))
        })
    }
}

impl Program<'_, '_> {
    /// `.groups [[RANK, ...], ...]`
    pub fn groups(&mut self, statement: &mut Statement) -> Parsed {
        let groups = Vec::from_iter(statement.lists_of_ranks()?.into_iter().map(|(_, group)| group));
        self.on_selected(statement.start, |core| core.replica_groups(groups.clone()))
    }

    /// `.pairs [[SOURCE, TARGET], ...]`
    pub fn pairs(&mut self, statement: &mut Statement) -> Parsed {
        let pair = |(at, ranks): (usize, Vec<u32>)| {
            ranks.try_into().map_err(|_| Problem::new(at, "a pair is two ranks: the source and the target"))
        };
        let pairs: Vec<[u32; 2]> = statement.lists_of_ranks()?.into_iter().map(pair).collect::<Parsed<_>>()?;
        self.on_selected(statement.start, |core| core.source_target_pairs(pairs.clone()))
    }

    /// `.streams COUNT`
    pub fn streams(&mut self, statement: &mut Statement) -> Parsed {
        let count = statement.integer()?;
        self.selected().for_each(|core| self.builder.cores[core].collective_streams(count));
        Ok(())
    }
}
