//! Addresses in the device's space, as transfers and the sequencer's loads and stores have them.

use hadal_isa::{AddressForm, DeviceAddress, TableOffset};
use hadal_neff::VariableKind;

use crate::Program;
use crate::error::Result;
use crate::lowering::Lowering;
use crate::placement::Place;

/// An offset from the start of a variable, of a buffer or of an SBUF. It may lie outside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Pointer {
    pub place: Place,
    pub offset: u64,
}

impl Program {
    /// Where an absolute address leads. The lowest ones are those of the core's own SBUF.
    pub(crate) fn pointer(&self, core: usize, address: u64) -> Result<Pointer> {
        if address < self.generation().geometry().psum_base.into() {
            return Ok(Pointer { place: Place::Sbuf { core }, offset: address });
        }
        let found = self.placement.locate(address);
        let (window, offset) =
            found.ok_or_else(|| cause!(OutOfBounds, "no tensor lies at the address {address:#x}"))?;
        Ok(Pointer { place: Place::Hbm(window), offset })
    }
}

impl Lowering<'_> {
    pub fn pointer(&mut self, address: DeviceAddress) -> Result<Pointer> {
        modelled!(!address.uses_shape_register(), "a shape register in an operand");
        let (variable, offset) = match address.form() {
            AddressForm::Absolute(address) => return self.program.pointer(self.site.core, address),
            AddressForm::Registers(pair) => return self.program.pointer(self.site.core, self.register_pair(pair)?),
            AddressForm::Variable(address) => (address.variable, address.offset.into()),
            AddressForm::Table { position, offset } => {
                let offset = match offset {
                    TableOffset::Immediate(offset) => offset.into(),
                    TableOffset::Register(register) => self.register(register)?.into(),
                    TableOffset::Registers(pair) => self.register_pair(pair)?,
                };
                (self.table_entry(position)?, offset)
            }
            AddressForm::Unknown => return Err(cause!(Gap, "the form of the address {:#018x}", address.0)),
        };
        Ok(Pointer { place: self.variable(variable)?, offset })
    }

    pub fn table_entry(&self, position: u16) -> Result<u32> {
        let entry = match self.context.address_table.map(|id| &self.core().variables[id].kind) {
            Some(VariableKind::DgeTable(list)) => list.get(usize::from(position)),
            _ => None,
        };
        entry.copied().ok_or_else(|| cause!(IllegalInstruction, "the address table has no position {position}"))
    }
}
