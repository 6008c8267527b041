//! The operands of each instruction, as plain structs. Each layout is written once, in the file of its family.

use crate::field::{Bytes, Field};

/// The operands of an instruction and their places.
pub(crate) trait Layout: Copy {
    const FIELDS: &'static [Field];

    fn read(bytes: &Bytes) -> Self;
    fn write(&self, bytes: &mut Bytes);
}

/// Declares layouts. A field is `name: Type = place, "meaning";`, in the order in which it is printed.
macro_rules! layouts {
    ($($(#[$doc:meta])* $layout:ident { $($field:ident: $type:ty = $place:expr, $meaning:literal;)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub struct $layout {
            $(#[doc = $meaning] pub $field: $type,)*
        }

        /// Each operand as it is where a line of assembly leaves it out.
        impl Default for $layout {
            fn default() -> Self {
                let mut bytes = [0; 64];
                <Self as super::Layout>::FIELDS.iter().for_each(|field| field.write_default(&mut bytes));
                super::Layout::read(&bytes)
            }
        }

        impl super::Layout for $layout {
            const FIELDS: &'static [Field] = &[$($place.of::<$type>(stringify!($field), $meaning)),*];

            #[inline]
            fn read(_bytes: &Bytes) -> Self {
                let [$($field),*] = Self::FIELDS else { unreachable!() };
                Self { $($field: Value::read(_bytes, $field)),* }
            }

            #[inline]
            fn write(&self, _bytes: &mut Bytes) {
                let [$($field),*] = Self::FIELDS else { unreachable!() };
                $(self.$field.write(_bytes, $field);)*
            }
        }
    )*};
}

mod activation;
mod collective;
mod control;
mod dma;
mod pe;
mod pseudo;
mod vector;

pub use activation::*;
pub use collective::*;
pub use control::*;
pub use dma::*;
pub use pe::*;
pub use pseudo::*;
pub use vector::*;
