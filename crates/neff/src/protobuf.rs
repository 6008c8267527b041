//! The protobuf wire format, as far as debug files use it. Reading borrows from the file.

pub(crate) enum Field<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

pub(crate) fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some(value);
        }
    }
    None
}

/// Calls `visit` with each field's number and value. `None` means that the message is damaged.
pub(crate) fn read<'a>(mut message: &'a [u8], mut visit: impl FnMut(u64, Field<'a>) -> Option<()>) -> Option<()> {
    while !message.is_empty() {
        let tag = varint(&mut message)?;
        let length = match tag & 7 {
            0 => {
                visit(tag >> 3, Field::Number(varint(&mut message)?))?;
                continue;
            }
            1 => 8,
            2 => usize::try_from(varint(&mut message)?).ok()?,
            5 => 4,
            _ => return None,
        };
        visit(tag >> 3, Field::Bytes(message.split_off(..length)?))?;
    }
    Some(())
}

#[derive(Default)]
pub(crate) struct Message(pub Vec<u8>);

impl Message {
    pub fn varint(&mut self, mut value: u64) -> &mut Self {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
        self
    }

    pub fn number(&mut self, field: u64, value: u64) -> &mut Self {
        self.varint(field << 3).varint(value)
    }

    pub fn bytes(&mut self, field: u64, value: &[u8]) -> &mut Self {
        self.varint(field << 3 | 2).varint(value.len() as u64).0.extend(value);
        self
    }

    /// Adds a field whose content `fill` writes.
    pub fn nested(&mut self, field: u64, fill: impl FnOnce(&mut Self)) -> &mut Self {
        let mut inner = Self(Vec::with_capacity(64));
        fill(&mut inner);
        self.bytes(field, &inner.0)
    }
}
