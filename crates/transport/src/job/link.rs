//! The connection between two processes, and the frames that cross it.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::TICK;

/// How long a process may leave a notice unread before it is given up.
const NOTICE_LIMIT: Duration = Duration::from_secs(10);

/// One direction between two ranks, on one channel.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Route {
    pub from: usize,
    pub to: usize,
    pub channel: usize,
}

#[derive(Clone, Copy)]
pub enum Frame {
    /// The sender holds this rank, of that many.
    Joins { rank: usize, ranks: usize },
    /// It holds this rank no longer.
    Leaves { rank: usize },
    /// Bytes follow.
    Piece(Route),
    /// A session is over.
    End(Route),
}

pub struct Link {
    stream: UnixStream,
    /// Held while a frame is written, since the ranks of a process share the link.
    turn: Mutex<()>,
}

impl Link {
    pub fn new(stream: UnixStream) -> io::Result<Self> {
        stream.set_write_timeout(Some(TICK))?;
        Ok(Self { stream, turn: Mutex::new(()) })
    }

    /// Asks `stalled` whether to go on, each time that the other process has read nothing for a while. If that process
    /// has ended, the frame is lost with no error: the thread that reads the link reports it.
    pub fn send(&self, frame: Frame, bytes: &[u8], mut stalled: impl FnMut() -> io::Result<()>) -> io::Result<()> {
        let [kind, first, second, third] = match frame {
            Frame::Joins { rank, ranks } => [0, rank, ranks, 0],
            Frame::Leaves { rank } => [1, rank, 0, 0],
            Frame::Piece(Route { from, to, channel }) => [2, from, to, channel],
            Frame::End(Route { from, to, channel }) => [3, from, to, channel],
        };
        let header = [kind, first, second, third, bytes.len()].map(|word| (word as u64).to_le_bytes());
        let _turn = self.turn.lock().unwrap_or_else(PoisonError::into_inner);
        for mut rest in [header.as_flattened(), bytes] {
            while !rest.is_empty() {
                match (&self.stream).write(rest) {
                    Ok(written) => rest = &rest[written..],
                    // Half a frame cannot be taken back, so to give up is to cut the link.
                    Err(why) if matches!(why.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                        stalled().inspect_err(|_| self.cut())?;
                    }
                    Err(why) if matches!(why.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) => {
                        return Ok(());
                    }
                    Err(why) => return Err(why).inspect_err(|_| self.cut()),
                }
            }
        }
        Ok(())
    }

    /// Sends a frame with no bytes. If that fails the link is cut, which both sides notice.
    pub fn notify(&self, frame: Frame) {
        let started = Instant::now();
        let _ = self.send(frame, &[], || match started.elapsed() < NOTICE_LIMIT {
            true => Ok(()),
            false => Err(ErrorKind::TimedOut.into()),
        });
    }

    /// Waits for the next frame and its bytes.
    pub fn receive(&self) -> io::Result<(Frame, Vec<u8>)> {
        let mut header = [[0; 8]; 5];
        (&self.stream).read_exact(header.as_flattened_mut())?;
        let [kind, first, second, third, length] = header.map(|word| u64::from_le_bytes(word) as usize);
        let route = Route { from: first, to: second, channel: third };
        let frame = match kind {
            0 => Frame::Joins { rank: first, ranks: second },
            1 => Frame::Leaves { rank: first },
            2 => Frame::Piece(route),
            3 => Frame::End(route),
            _ => return Err(ErrorKind::InvalidData.into()),
        };
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(length)?;
        match (&self.stream).take(length as u64).read_to_end(&mut bytes)? == length {
            true => Ok((frame, bytes)),
            false => Err(ErrorKind::UnexpectedEof.into()),
        }
    }

    /// Ends the connection. The other process can still read what was sent.
    pub fn cut(&self) {
        let _ = self.stream.shutdown(Shutdown::Both);
    }
}
