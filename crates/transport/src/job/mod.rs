//! Ranks that find each other on one host by the name of their job, with no launcher.
//!
//! A process may hold any number of a job's ranks. It has one link to each other process, and a thread for each
//! link puts what arrives in the inbox of its rank, so a sender never waits for a receiver. A process can be reached
//! only until all ranks have joined, and then the name is free for another job.

mod folder;
mod link;
mod session;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::io::{self, ErrorKind};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::thread;
use std::time::Duration;

use folder::Door;
use link::{Frame, Link, Route};
pub use session::Session;

/// How often a rank that waits is asked whether it wants to go on.
const TICK: Duration = Duration::from_millis(100);
/// Far more than any host has cores.
const MOST_RANKS: usize = 1024;

/// The jobs of this process that may still expect ranks, by folder and name.
static JOBS: Mutex<BTreeMap<(PathBuf, String), Weak<Job>>> = Mutex::new(BTreeMap::new());

/// This process's view of a job.
struct Job {
    state: Mutex<State>,
    /// For each rank, what its threads wait on.
    news: Vec<Condvar>,
}

#[derive(Default)]
struct State {
    /// By rank.
    places: Vec<Place>,
    links: Vec<Arc<Link>>,
    inboxes: HashMap<Route, Inbox>,
    /// There is none once no more ranks are expected.
    door: Option<Door>,
    /// Why the job can never start.
    fault: Option<String>,
}

#[derive(Clone)]
enum Place {
    Absent,
    Here,
    There(Arc<Link>),
    Ended,
}

#[derive(Default)]
struct Inbox {
    /// `None` marks the end of one of the sender's sessions.
    pieces: VecDeque<Option<Vec<u8>>>,
    /// The sessions that the receiver has ended and the sender has not. What they still bring is dropped.
    abandoned: usize,
}

impl State {
    fn ranks_that(&self, are: fn(&Place) -> bool) -> Vec<usize> {
        (0..self.places.len()).filter(|&rank| are(&self.places[rank])).collect()
    }
}

impl Job {
    fn open(parent: &Path, name: &str, ranks: usize) -> io::Result<Arc<Self>> {
        let (door, listener, earlier) = folder::enter(parent, name)?;
        let state = State { places: vec![Place::Absent; ranks], door: Some(door), ..State::default() };
        let job = Arc::new(Self { state: Mutex::new(state), news: (0..ranks).map(|_| Condvar::new()).collect() });
        let porter = job.clone();
        spawn(move || porter.accept(&listener))
            .and_then(|()| earlier.into_iter().try_for_each(|stream| job.link(stream)))
            .inspect_err(|_| job.close())?;
        Ok(job)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn accept(self: Arc<Self>, listener: &UnixListener) {
        while self.state().door.is_some() {
            let accepted = listener.accept().and_then(|(stream, _)| self.link(stream));
            if let Err(why) = accepted {
                self.change(|state| state.fault = Some(format!("another process cannot connect: {why}")));
            }
        }
    }

    /// Tells another process which ranks are here, and starts to listen to it.
    fn link(self: &Arc<Self>, stream: UnixStream) -> io::Result<()> {
        let mut state = self.state();
        if state.door.is_none() {
            return Ok(());
        }
        let (job, link) = (self.clone(), Arc::new(Link::new(stream)?));
        for rank in state.ranks_that(|place| matches!(place, Place::Here)) {
            link.notify(Frame::Joins { rank, ranks: self.news.len() });
        }
        state.links.push(link.clone());
        spawn(move || job.listen(&link))
    }

    fn listen(&self, link: &Arc<Link>) {
        let is_its = |place: &Place| matches!(place, Place::There(holder) if Arc::ptr_eq(holder, link));
        while let Ok((frame, bytes)) = link.receive() {
            match frame {
                Frame::Joins { rank, ranks } => self.change(|state| {
                    state.fault =
                        state.fault.take().or(self.admit(state, rank, ranks, Place::There(link.clone())).err());
                }),
                Frame::Leaves { rank } => self.change(|state| {
                    state.places.get_mut(rank).into_iter().filter(|it| is_its(it)).for_each(|it| *it = Place::Ended);
                }),
                Frame::Piece(route) => self.post(route, Some(bytes)),
                Frame::End(route) => self.post(route, None),
            }
        }
        link.cut();
        self.change(|state| {
            state.places.iter_mut().filter(|it| is_its(it)).for_each(|it| *it = Place::Ended);
            state.links.retain(|other| !Arc::ptr_eq(other, link));
        });
    }

    fn admit(&self, state: &mut State, rank: usize, ranks: usize, place: Place) -> Result<(), String> {
        match state.places.get_mut(rank) {
            _ if ranks != self.news.len() => {
                return Err(format!("rank {rank} joins as one of {ranks}, and another as one of {}", self.news.len()));
            }
            Some(free @ Place::Absent) => *free = place,
            _ => return Err(format!("rank {rank} joins twice; two jobs that start together need different names")),
        }
        Ok(())
    }

    /// Changes who takes part, and tells all who wait.
    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state();
        let result = change(&mut state);
        if state.fault.is_some() || !state.places.iter().any(|place| matches!(place, Place::Absent)) {
            state.door = None;
        }
        self.news.iter().for_each(Condvar::notify_all);
        result
    }

    fn post(&self, route: Route, piece: Option<Vec<u8>>) {
        let mut state = self.state();
        if let Some(Place::Here) = state.places.get(route.to) {
            let inbox = state.inboxes.entry(route).or_default();
            if inbox.abandoned > 0 {
                inbox.abandoned -= usize::from(piece.is_none());
            } else {
                inbox.pieces.push_back(piece);
                self.news[route.to].notify_all();
            }
        }
    }

    /// Ends this process's threads for the job.
    fn close(&self) {
        let mut state = self.state();
        state.door = None;
        state.links.iter().for_each(|link| link.cut());
    }
}

fn spawn(body: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().name(Member::THREAD_NAME.into()).stack_size(128 << 10).spawn(body).map(drop)
}

/// One rank's part in a job. Dropping it tells the other ranks that it has ended, as the end of its process does.
pub struct Member {
    job: Arc<Job>,
    rank: usize,
}

impl Member {
    /// The name of the threads that serve a job's links.
    pub const THREAD_NAME: &str = "hadal-link";

    /// Joins the job of that name as `rank` of `ranks`, and waits for nobody.
    ///
    /// Processes meet through Unix sockets in a folder under `parent` that only this user can enter. Nothing else is
    /// opened, so no other user or host can reach the job.
    ///
    /// # Errors
    ///
    /// Fails with [`ErrorKind::InvalidInput`] if the numbers do not fit those of the ranks that are known to have
    /// joined, and otherwise if the folder is not private or cannot be used.
    pub fn join(parent: &Path, name: &str, rank: usize, ranks: usize) -> io::Result<Arc<Self>> {
        let invalid = |message| io::Error::new(ErrorKind::InvalidInput, message);
        if rank >= ranks || ranks > MOST_RANKS {
            return Err(invalid(format!("there is no rank {rank} of {ranks}, in a job of at most {MOST_RANKS}")));
        }
        let (key, mut jobs) = ((parent.into(), name.into()), JOBS.lock().unwrap_or_else(PoisonError::into_inner));
        jobs.retain(|_, job| job.upgrade().is_some_and(|job| job.state().door.is_some()));
        let job = match jobs.get(&key).and_then(Weak::upgrade) {
            Some(job) => job,
            None => Job::open(parent, name, ranks).inspect(|job| _ = jobs.insert(key, Arc::downgrade(job)))?,
        };
        let (admitted, is_first) = job.change(|state| {
            let is_first = !state.places.iter().any(|place| matches!(place, Place::Here));
            let admitted = job.admit(state, rank, ranks, Place::Here);
            // Other processes hear of a rank that joins twice too, since nobody knows which of the two is theirs.
            if admitted.is_ok() || is_first {
                state.links.iter().for_each(|link| link.notify(Frame::Joins { rank, ranks }));
            }
            (admitted, is_first)
        });
        if admitted.is_err() && is_first {
            job.close();
        }
        admitted.map(|()| Arc::new(Self { job, rank })).map_err(invalid)
    }

    /// The number of this rank in the job.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// How many ranks the job has.
    pub fn ranks(&self) -> usize {
        self.job.news.len()
    }

    /// Whether this process holds that rank.
    pub fn shares_process_with(&self, rank: usize) -> bool {
        matches!(self.job.state().places.get(rank), Some(Place::Here))
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        // No rank may join between the last one's leaving and the close.
        let _jobs = JOBS.lock().unwrap_or_else(PoisonError::into_inner);
        let (links, is_last) = self.job.change(|state| {
            state.places[self.rank] = Place::Ended;
            state.inboxes.retain(|route, _| route.to != self.rank);
            (state.links.clone(), !state.places.iter().any(|place| matches!(place, Place::Here)))
        });
        match is_last {
            true => self.job.close(),
            false => links.iter().for_each(|link| link.notify(Frame::Leaves { rank: self.rank })),
        }
    }
}
