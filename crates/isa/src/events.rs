//! Waits and updates: how an instruction meets the other engines.

use crate::field::{Bytes, Field, Kind, Value};
use crate::{UpdateMode, WaitMode};

/// The events block of an instruction: one wait and one update, which share a value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Events {
    /// What to wait for.
    pub wait_mode: WaitMode,
    /// The semaphore or event waited on.
    pub wait_index: u8,
    /// What to do afterwards.
    pub update_mode: UpdateMode,
    /// The semaphore or event updated.
    pub update_index: u8,
    /// The wait's threshold and the update's operand; in register modes, a register's number.
    pub value: u32,
}

impl Events {
    /// The wait.
    #[inline]
    pub fn wait(&self) -> Wait {
        Wait { mode: self.wait_mode, index: self.wait_index, value: self.value }
    }

    /// The update.
    #[inline]
    pub fn update(&self) -> Update {
        Update { mode: self.update_mode, index: self.update_index, value: self.value }
    }
}

macro_rules! halves {
    ($($(#[$doc:meta])* $type:ident($mode:ident);)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct $type {
            /// What is done.
            pub mode: $mode,
            /// The semaphore or event, as the mode says.
            pub index: u8,
            /// The operand, or a register's number, as the mode says.
            pub value: u32,
        }

        impl Value for $type {
            const BITS: u32 = 8;
            const KIND: Kind = Kind::$type;

            #[inline(always)]
            fn read(bytes: &Bytes, field: &Field) -> Self {
                let [index, value] = field.parts;
                Self { mode: Value::read(bytes, field), index: index.get(bytes) as u8, value: value.get(bytes) as u32 }
            }

            #[inline(always)]
            fn write(self, bytes: &mut Bytes, field: &Field) {
                self.mode.write(bytes, field);
                field.parts[0].set(bytes, self.index.into());
                field.parts[1].set(bytes, self.value.into());
            }
        }
    )*};
}

halves! {
    /// A condition that holds an instruction back.
    Wait(WaitMode);
    /// A change to a semaphore or an event.
    Update(UpdateMode);
}

impl Wait {
    /// The register and the offset of an offset wait: the low 8 and the high 24 bits of the value.
    pub fn register_and_offset(&self) -> (u8, u32) {
        (self.value as u8, self.value >> 8)
    }
}

impl UpdateMode {
    /// The same operation, done on completion.
    #[inline]
    pub fn on_completion(self) -> Self {
        if self == Self::NONE { self } else { Self(self.0 | 0x10) }
    }
}
