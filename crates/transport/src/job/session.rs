//! One piece of joint work among some ranks of a job.

use std::io::{self, ErrorKind};
use std::sync::{Arc, Condvar, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::link::{Frame, Route};
use super::{Member, Place, State, TICK};
use crate::{Transport, check_peers, deliver, ended};

type Watch = Box<dyn FnMut(&[usize], Duration) -> io::Result<()> + Send>;

/// A transport among some ranks of a job, which it numbers by their positions in the list of its members.
///
/// The sessions of two ranks on one channel match in order. When one is dropped, a peer that still waits for it gets an
/// error, and what it left unread is discarded. So the next session starts afresh, however this one ended.
pub struct Session {
    member: Arc<Member>,
    channel: usize,
    members: Vec<usize>,
    position: usize,
    watch: Watch,
}

impl Member {
    /// Starts a session with `members`, once every rank of the job has joined. A rank must have only one session on a
    /// channel at a time, and its channels are independent.
    ///
    /// Whenever the session has to wait, it calls `watch` some ten times a second with the ranks that it waits for, and
    /// for how long it has. An error from that ends the wait.
    ///
    /// # Errors
    ///
    /// Fails with [`ErrorKind::InvalidInput`] unless `members` are distinct ranks of the job, with this one among them,
    /// and the ranks that joined agree on their numbers. Fails too if a member has ended while others are still absent.
    pub fn session(
        self: &Arc<Self>,
        channel: usize,
        members: Vec<usize>,
        watch: impl FnMut(&[usize], Duration) -> io::Result<()> + Send + 'static,
    ) -> io::Result<Session> {
        let (rank, ranks) = (self.rank, self.ranks());
        let are_ranks = (members.iter().enumerate()).all(|(at, it)| *it < ranks && !members[..at].contains(it));
        let Some(position) = members.iter().position(|&it| it == rank).filter(|_| are_ranks) else {
            let message = format!("{members:?} is no list of distinct ranks below {ranks} that has rank {rank}");
            return Err(io::Error::new(ErrorKind::InvalidInput, message));
        };
        let (mut watch, mut wait): (Watch, _) = (Box::new(watch), Wait::start(self));
        loop {
            let state = self.job.state();
            if let Some(fault) = &state.fault {
                return Err(io::Error::new(ErrorKind::InvalidInput, fault.clone()));
            }
            let absent = state.ranks_that(|place| matches!(place, Place::Absent));
            if absent.is_empty() {
                return Ok(Session { member: self.clone(), channel, members, position, watch });
            }
            if let Some(&gone) = members.iter().find(|&&it| matches!(state.places[it], Place::Ended)) {
                return Err(ended(gone));
            }
            wait.sleep(state, |waited| watch(&absent, waited))?;
        }
    }
}

/// One wait of a rank's, through any number of wakings.
struct Wait<'a> {
    news: &'a Condvar,
    started: Instant,
    tick: Instant,
}

impl<'a> Wait<'a> {
    fn start(member: &'a Member) -> Self {
        let started = Instant::now();
        Self { news: &member.job.news[member.rank], started, tick: started + TICK }
    }

    /// Sleeps until there is news for the rank or, if the next tick has come, calls `watch` instead.
    fn sleep(&mut self, state: MutexGuard<State>, watch: impl FnOnce(Duration) -> io::Result<()>) -> io::Result<()> {
        if let Some(left) = self.tick.checked_duration_since(Instant::now()) {
            drop(self.news.wait_timeout(state, left).unwrap_or_else(PoisonError::into_inner));
            return Ok(());
        }
        drop(state);
        self.tick = Instant::now() + TICK;
        watch(self.started.elapsed())
    }
}

impl Session {
    fn route(&self, from: usize, to: usize) -> Route {
        Route { from: self.members[from], to: self.members[to], channel: self.channel }
    }

    fn place(&self, rank: usize) -> Place {
        self.member.job.state().places[rank].clone()
    }

    fn send(&mut self, to: usize, piece: &[u8]) -> io::Result<()> {
        let route = self.route(self.position, to);
        match self.place(route.to) {
            Place::There(link) => {
                let started = Instant::now();
                link.send(Frame::Piece(route), piece, || (self.watch)(&[route.to], started.elapsed()))
            }
            Place::Here => {
                self.member.job.post(route, Some(piece.to_vec()));
                Ok(())
            }
            Place::Absent | Place::Ended => Err(ended(route.to)),
        }
    }

    /// The next piece from a peer, if it has come.
    fn take(&self, state: &mut State, from: usize) -> io::Result<Option<Vec<u8>>> {
        let route = self.route(from, self.position);
        let pieces = &mut state.inboxes.entry(route).or_default().pieces;
        match pieces.front() {
            Some(Some(_)) => Ok(pieces.pop_front().flatten()),
            Some(None) => {
                // The peer may only have been the first to notice that another has ended.
                let gone = self.members.iter().find(|&&it| matches!(state.places[it], Place::Ended));
                let cause = gone.map(|&gone| format!(", and {}", ended(gone))).unwrap_or_default();
                Err(io::Error::new(ErrorKind::ConnectionAborted, format!("rank {} has given up{cause}", route.from)))
            }
            None if matches!(state.places[route.from], Place::Ended) => Err(ended(route.from)),
            None => Ok(None),
        }
    }
}

impl Transport for Session {
    fn rank(&self) -> usize {
        self.position
    }

    fn ranks(&self) -> usize {
        self.members.len()
    }

    fn exchange(&mut self, sends: &[(usize, &[u8])], receives: &mut [(usize, &mut [u8])]) -> io::Result<()> {
        check_peers(self, sends, receives)?;
        sends.iter().filter(|(_, piece)| !piece.is_empty()).try_for_each(|&(to, piece)| self.send(to, piece))?;
        let mut wanted: Vec<_> = receives.iter_mut().filter(|(_, buffer)| !buffer.is_empty()).collect();
        let member = self.member.clone();
        let mut wait = Wait::start(&member);
        while !wanted.is_empty() {
            let (mut state, mut arrived) = (member.job.state(), Vec::new());
            for receive in std::mem::take(&mut wanted) {
                match self.take(&mut state, receive.0)? {
                    Some(piece) => arrived.push((piece, receive)),
                    None => wanted.push(receive),
                }
            }
            if arrived.is_empty() {
                wait.sleep(state, |waited| {
                    let mut silent: Vec<_> = wanted.iter().map(|receive| self.members[receive.0]).collect();
                    silent.sort_unstable();
                    silent.dedup();
                    (self.watch)(&silent, waited)
                })?;
            } else {
                drop(state);
                arrived.into_iter().try_for_each(|(piece, (from, to))| deliver(self.members[*from], &piece, to))?;
            }
        }
        Ok(())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let job = &self.member.job;
        for peer in (0..self.members.len()).filter(|&peer| peer != self.position) {
            let outward = self.route(self.position, peer);
            match self.place(outward.to) {
                Place::There(link) => link.notify(Frame::End(outward)),
                _ => job.post(outward, None),
            }
            let mut state = job.state();
            let inbox = state.inboxes.entry(self.route(peer, self.position)).or_default();
            let end = inbox.pieces.iter().position(Option::is_none);
            inbox.pieces.drain(..end.map_or(inbox.pieces.len(), |end| end + 1));
            inbox.abandoned += usize::from(end.is_none());
        }
    }
}
