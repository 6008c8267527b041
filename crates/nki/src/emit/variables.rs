//! The program's variables: one for each tensor in HBM that a core uses.

use std::collections::HashMap;

use hadal_asm::{BuildError, Builder, CoreBuilder};

use crate::error::{Error, Result};
use crate::kernel::Kernel;
use crate::record::{Home, Storage, StorageId};

pub(crate) struct Variables {
    /// For each core, the id and the name of each storage's variable.
    of: Vec<HashMap<StorageId, (u32, String)>>,
    /// For each of two cores, the variable that is the other's SBUF.
    peer_sbuf: Vec<u32>,
}

impl Variables {
    pub fn declare(kernel: &mut Kernel, builder: &mut Builder) -> Result<Self> {
        let mut used = vec![vec![false; kernel.tiles.0.len()]; kernel.cores.len()];
        for (core, used) in kernel.cores.iter_mut().zip(&mut used) {
            core.calls.iter_mut().for_each(|call| call.op.each_view(|view, _| used[view.storage as usize] = true));
        }
        let mut of = vec![HashMap::new(); kernel.cores.len()];
        for (id, tile) in (0..).zip(&kernel.tiles.0).filter(|(_, tile)| tile.space().is_none()) {
            let users = Vec::from_iter((0..used.len()).filter(|&core| used[core][id as usize]));
            let name = declare(builder, id, &tile.storage, tile.bytes(), &users)
                .map_err(|error| Error::kernel(tile.storage.line, error))?;
            for core in users {
                of[core].extend(builder.core(core).variable(&name).map(|variable| (id, (variable, name.clone()))));
            }
        }
        let cores = if kernel.cores.len() == 2 { 0..2 } else { 0..0 };
        let peer_sbuf = cores.map(|core| builder.core(core).remote(CoreBuilder::SBUF_NAME).map_err(Error::record));
        Ok(Self { peer_sbuf: peer_sbuf.collect::<Result<_>>()?, of })
    }

    pub fn id(&self, core: usize, storage: StorageId) -> u32 {
        self.of[core][&storage].0
    }

    pub(super) fn peer_sbuf(&self, core: usize) -> u32 {
        self.peer_sbuf[core]
    }

    /// The core that declares a storage, and the name of its variable there.
    pub fn owner(&self, core: usize, storage: StorageId) -> (usize, &str) {
        let owner = if self.of[0].contains_key(&storage) { 0 } else { core };
        (owner, &self.of[owner][&storage].1)
    }
}

/// Returns the name by which instructions reach the storage.
fn declare(
    builder: &mut Builder,
    id: StorageId,
    storage: &Storage,
    bytes: u64,
    users: &[usize],
) -> std::result::Result<String, BuildError> {
    let (format, Storage { name, shape, .. }) = (storage.dtype.format(), storage);
    // Only inputs and outputs have names of their own.
    let unique = format!("{name}.{id}");
    match (&storage.home, users) {
        (Home::Input, _) => return builder.input(name, format, shape).map(|_| name.clone()),
        (Home::Output, _) => return builder.output(name, format, shape, None).map(|_| name.clone()),
        (Home::InPlace(output), _) => {
            builder.input(name, format, shape)?;
            return builder.output(output, format, shape, Some(name)).map(|_| output.clone());
        }
        (Home::Constant(contents), _) => {
            users.iter().try_for_each(|&core| builder.core(core).constant(&unique, contents.clone()).map(drop))?
        }
        (_, [0, 1]) => {
            builder.core(0).temporary(&unique, bytes)?;
            builder.core(1).remote(&unique)?;
        }
        _ => users.iter().try_for_each(|&core| builder.core(core).temporary(&unique, bytes).map(drop))?,
    }
    Ok(unique)
}
