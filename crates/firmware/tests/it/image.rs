//! Writes synthetic images: Xtensa instructions, tables and log lines.

use rand_xoshiro::SplitMix64;
use rand_xoshiro::rand_core::{Rng as _, SeedableRng};

pub const DATA_BASE: u32 = 0x80000;
pub const DISPATCH_LOG: &str = "Dispatch opcode=0x%x";
const COMPARED: [u32; 15] = [1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 32, 64, 128, 256];

pub struct Rng(SplitMix64);

impl Rng {
    pub fn new(seed: u64) -> Self {
        Self(SplitMix64::seed_from_u64(seed))
    }

    pub fn below(&mut self, bound: u32) -> u32 {
        (self.0.next_u64() % u64::from(bound)) as u32
    }

    pub fn bytes(&mut self, size: u32) -> Vec<u8> {
        (0..size).map(|_| self.below(256) as u8).collect()
    }

    pub fn shuffled<T>(&mut self, items: impl IntoIterator<Item = T>) -> Vec<T> {
        let mut items = Vec::from_iter(items);
        items.sort_by_cached_key(|_| self.below(u32::MAX));
        items
    }
}

/// Bytes, and the offset at which the next are written.
#[derive(Clone)]
pub struct Image {
    pub bytes: Vec<u8>,
    pub at: u32,
}

impl Image {
    pub fn zeros(size: u32) -> Self {
        Self { bytes: vec![0; size as usize], at: 0 }
    }

    pub fn noise(size: u32, seed: u64) -> Self {
        Self { bytes: Rng::new(seed).bytes(size), at: 0 }
    }

    /// A data image with its header.
    pub fn data(size: u32) -> Self {
        let mut image = Self::zeros(size);
        image.hex("34 cb 99 60").at(0x18).words([0x1000; 4]).words([0xff_ffff; 4]).at(0x100);
        image
    }

    /// Adds the vectors, the trampoline and the trap's `halt`.
    pub fn booting(mut self, boot: u32, entry: u32) -> Self {
        self.at(0).j(boot).put(&[0; 3]).j(boot + 12).put(&[0; 3]).hex("a0 71 69 80");
        self.at(boot).constant(0, entry).jx(0).at(boot + 12).hex("00 52 00");
        self.at(entry & 0xffff).hex("1d f0");
        self
    }

    pub fn at(&mut self, offset: u32) -> &mut Self {
        self.at = offset;
        self
    }

    pub fn put(&mut self, bytes: &[u8]) -> &mut Self {
        self.bytes[self.at as usize..][..bytes.len()].copy_from_slice(bytes);
        self.at(self.at + bytes.len() as u32)
    }

    pub fn hex(&mut self, text: &str) -> &mut Self {
        self.put(&Vec::from_iter(text.split(' ').map(|byte| u8::from_str_radix(byte, 16).unwrap())))
    }

    pub fn words(&mut self, words: impl IntoIterator<Item = u32>) -> &mut Self {
        self.put(&Vec::from_iter(words.into_iter().flat_map(u32::to_le_bytes)))
    }

    pub fn text(&mut self, text: &str) -> &mut Self {
        self.put(text.as_bytes()).put(&[0])
    }

    pub fn log(&mut self, message: &str) -> &mut Self {
        self.text(&format!("S: {message}\n"))
    }

    pub fn wide(&mut self, word: u32) -> &mut Self {
        self.put(&word.to_le_bytes()[..3])
    }

    pub fn narrow(&mut self, word: u32) -> &mut Self {
        self.put(&word.to_le_bytes()[..2])
    }

    pub fn j(&mut self, target: u32) -> &mut Self {
        self.wide(6 | target.wrapping_sub(self.at + 4) << 6)
    }

    pub fn jx(&mut self, register: u32) -> &mut Self {
        self.wide(0xa0 | register << 8)
    }

    pub fn constant(&mut self, register: u32, value: u32) -> &mut Self {
        self.wide(4 | register << 4 | value >> 16 << 8).wide(4 | register << 4 | value << 8)
    }

    pub fn movi(&mut self, register: u32, value: u32) -> &mut Self {
        match value {
            ..96 => self.narrow(0xc | value >> 4 << 4 | register << 8 | (value & 15) << 12),
            _ => self.wide(0xa002 | register << 4 | value >> 8 << 8 | value << 16),
        }
    }

    /// Passes the line at an offset of the data to the logger.
    pub fn log_call(&mut self, line: u32, logger: u32) -> &mut Self {
        self.constant(10, DATA_BASE + line);
        self.wide(0x25 | logger.wrapping_sub((self.at & !3) + 4) >> 2 << 6)
    }

    /// Loads the opcode into `subject`, and tests it against each of `opcodes`.
    pub fn chain(&mut self, opcodes: &[u32], [subject, scratch]: [u32; 2], handler: u32) -> &mut Self {
        self.narrow(0x4108 | subject << 4);
        for &opcode in opcodes {
            match COMPARED.iter().position(|constant| *constant == opcode) {
                Some(index) => self.wide(0x20066 | subject << 8 | (index as u32 + 1) << 12),
                None => self.movi(scratch, opcode).wide(0x29007 | scratch << 4 | subject << 8),
            };
            self.j(handler);
            self.j(self.at + 3);
        }
        self.hex("1d f0")
    }
}

/// A profiler's CAM: these opcodes, and then the wildcard.
pub fn cam(opcodes: &[u32]) -> Vec<u8> {
    let mut image = Image::zeros(0x400);
    image.words(opcodes.iter().flat_map(|opcode| [*opcode, 0xff, 1, 0])).words([0, 0, 1, 0]);
    image.bytes
}
