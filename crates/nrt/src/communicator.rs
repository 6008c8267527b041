//! A core's place among the ranks of its job, and how it meets the others.

use std::collections::btree_map::Entry;
use std::ffi::c_int;
use std::fs;
use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use hadal_transport::{Member, Threads, Transport};

use crate::boundary::{In, Out};
use crate::runtime::{Lifetime, Runtime, runtime};
use crate::settings::{self, Level, Timeout, log};
use crate::status::{Failure, Outcome, Status, ensure};

/// When a rank that waits for others first says so, and how often after that.
const FIRST_MESSAGE: Duration = Duration::from_secs(30);
const LATER_MESSAGES: Duration = Duration::from_secs(120);

/// What ranks meet for. Each purpose has its own channel, on which the ranks' calls match in order.
#[derive(Clone, Copy)]
pub enum Purpose {
    Execution,
    /// `nrt_barrier` and `nrt_all_gather`.
    Host,
    /// One of the three queues for collectives on tensors.
    Queue(usize),
}

const CHANNELS: usize = 5;

/// The connection among the members of a party, who have all arrived.
pub type Meeting = Box<dyn Transport>;

pub struct Communicator {
    member: Arc<Member>,
    /// By channel, held for the length of a meeting.
    turns: [Mutex<()>; CHANNELS],
}

/// The ranks that one model or call involves, as one of them sees it.
#[derive(Clone)]
pub struct Party {
    /// A rank that is alone needs none.
    communicator: Option<Arc<Communicator>>,
    /// The members' numbers in the communicator.
    members: Vec<usize>,
    pub position: usize,
    pub lifetime: Lifetime,
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        let status = match error.kind() {
            ErrorKind::InvalidInput => Status::INVALID,
            ErrorKind::TimedOut => Status::TIMEOUT,
            _ => Status::EXEC_HW_ERR_COLLECTIVES,
        };
        Self::new(status, error)
    }
}

impl Runtime {
    /// The ranks among which a core is `rank` of `ranks`. Joins their job, unless the core has a communicator.
    ///
    /// In a communicator of more ranks, they are the consecutive ones among which the core has that position.
    pub fn party(&mut self, core: u32, rank: u32, ranks: u32) -> Outcome<Party> {
        let (position, ranks, lifetime) = (rank as usize, ranks as usize, self.lifetime.clone());
        ensure!(position < ranks, INVALID, "there is no rank {rank} of {ranks}");
        if ranks == 1 {
            return Ok(Party { communicator: None, members: vec![0], position, lifetime });
        }
        if let Entry::Vacant(place) = self.communicators.entry(core) {
            let member = Member::join(&std::env::temp_dir(), &settings::root()?, position, ranks).map_err(|why| {
                let status = if why.kind() == ErrorKind::InvalidInput { Status::INVALID } else { Status::FAILURE };
                Failure::new(status, format_args!("the job of NEURON_RT_ROOT_COMM_ID cannot be joined: {why}"))
            })?;
            place.insert(Arc::new(Communicator { member, turns: Default::default() }));
        }
        let communicator = &self.communicators[&core];
        let (own, all) = (communicator.member.rank(), communicator.member.ranks());
        ensure!(
            position <= own && own - position + ranks <= all,
            INVALID,
            "core {core} is rank {own} of {all} until nrt_close, and so cannot be rank {rank} of {ranks}"
        );
        let members = Vec::from_iter((own - position..).take(ranks));
        Ok(Party { communicator: Some(communicator.clone()), members, position, lifetime })
    }

    pub fn has_communicator(&self, core: u32) -> bool {
        self.communicators.contains_key(&core)
    }
}

impl Party {
    pub fn size(&self) -> usize {
        self.members.len()
    }

    /// Some of its ranks, in another order if need be.
    pub fn group(&self, ranks: &[u32], position: usize) -> Outcome<Self> {
        let are_ranks =
            (ranks.iter().enumerate()).all(|(at, it)| (*it as usize) < self.size() && !ranks[..at].contains(it));
        ensure!(are_ranks, INVALID, "the group {ranks:?} is no list of distinct ranks below {}", self.size());
        let is_own = ranks.get(position) == Some(&(self.position as u32));
        ensure!(is_own, INVALID, "rank {} is not at position {position} of the group {ranks:?}", self.position);
        let members = ranks.iter().map(|&rank| self.members[rank as usize]).collect();
        Ok(Self { members, position, ..self.clone() })
    }

    /// Waits until every member has made the same `call`, which is text for people, and then runs `body`.
    pub fn meet<T>(
        &self,
        purpose: Purpose,
        call: &str,
        timeout: Timeout,
        body: impl FnOnce(Meeting) -> Outcome<T>,
    ) -> Outcome<T> {
        let Some(communicator) = self.communicator.as_ref().filter(|_| self.size() > 1) else {
            return body(Box::new(Threads::connect(1).remove(0)));
        };
        let channel = match purpose {
            Purpose::Execution => 0,
            Purpose::Host => 1,
            Purpose::Queue(queue) => 2 + queue,
        };
        let _turn = communicator.turns[channel].lock().unwrap_or_else(PoisonError::into_inner);
        let member = &communicator.member;
        let mut watch = Watch {
            member: member.clone(),
            lifetime: self.lifetime.clone(),
            call: call.into(),
            timeout,
            started: Instant::now(),
            next_message: FIRST_MESSAGE,
            was_stuck: false,
        };
        let failed =
            |why: io::Error| io::Error::new(why.kind(), format!("{call} fails on rank {}: {why}", member.rank()));
        let watch = move |missing: &[usize], waited| watch.go_on(missing, waited);
        let mut session = member.session(channel, self.members.clone(), watch).map_err(failed)?;
        let own = format!("{call} among {:?}", self.members);
        let calls = session.gather(own.as_bytes()).map_err(failed)?;
        if let Some(other) = calls.iter().position(|it| it != own.as_bytes()) {
            let (rank, other, theirs) = (member.rank(), self.members[other], String::from_utf8_lossy(&calls[other]));
            let message =
                format!("replica group signature mismatch: rank {rank} asks for {own}, and rank {other} for {theirs}");
            return Err(Failure::new(Status::INVALID, message));
        }
        body(Box::new(session))
    }
}

/// Decides whether a rank goes on waiting for others.
struct Watch {
    member: Arc<Member>,
    lifetime: Lifetime,
    call: String,
    timeout: Timeout,
    started: Instant,
    next_message: Duration,
    was_stuck: bool,
}

impl Watch {
    fn go_on(&mut self, missing: &[usize], waited: Duration) -> io::Result<()> {
        self.lifetime.ensure_open().map_err(|closed| io::Error::other(closed.message))?;
        let who = || match missing {
            [rank] => format!("rank {rank}"),
            _ => format!("the ranks {missing:?}"),
        };
        let give_up = |why: &str| Err(io::Error::new(ErrorKind::TimedOut, format!("it waits for {}{why}", who())));
        // A thread may have sent its part and ended since the ranks were found missing, so once is no proof.
        let is_stuck = missing.iter().any(|&rank| self.member.shares_process_with(rank)) && is_only_thread();
        if std::mem::replace(&mut self.was_stuck, is_stuck) && is_stuck {
            return give_up(", which this process has no other thread to run; each rank needs a thread of its own");
        }
        if self.timeout.is_over(self.started) || self.timeout.has_waited_out(waited) {
            return give_up(" longer than NEURON_RT_EXEC_TIMEOUT allows");
        }
        if waited < FIRST_MESSAGE {
            self.next_message = FIRST_MESSAGE;
        } else if waited >= self.next_message {
            self.next_message += LATER_MESSAGES;
            let (rank, seconds) = (self.member.rank(), waited.as_secs());
            log(Level::Error, "wait", &format!("in {}, rank {rank} has waited {seconds} s for {}", self.call, who()));
        }
        Ok(())
    }
}

/// Whether this thread is the only one of the process that could call the library, where the system tells.
fn is_only_thread() -> bool {
    let could_call = |task: &io::Result<fs::DirEntry>| {
        let name = task.as_ref().ok().and_then(|task| fs::read_to_string(task.path().join("comm")).ok());
        name.is_none_or(|name| name.trim_end() != Member::THREAD_NAME)
    };
    fs::read_dir("/proc/self/task").is_ok_and(|tasks| tasks.filter(could_call).take(2).count() == 1)
}

fn build(core: u32, rank: u32, ranks: u32) -> Outcome {
    runtime(|runtime| {
        let party = runtime.party(runtime.core(core, Status::INVALID)?, rank, ranks)?;
        let all = party.communicator.map_or(1, |it| it.member.ranks());
        ensure!(all == ranks as usize, INVALID, "core {core} has a communicator of {all} ranks until nrt_close");
        Ok(())
    })
}

fn meet_on_host<T>(
    core: c_int,
    rank: u32,
    ranks: u32,
    call: &str,
    body: impl FnOnce(Meeting) -> Outcome<T>,
) -> Outcome<T> {
    let party = runtime(|runtime| runtime.party(runtime.core(core as u32, Status::INVALID)?, rank, ranks))?;
    party.meet(Purpose::Host, call, Timeout::read()?, body)
}

exports! { "NRT_2.0.0":
    fn nrt_build_global_comm(core: c_int, rank: u32, ranks: u32) {
        build(core as u32, rank, ranks)
    }

    fn nrt_cc_global_comm_init(core: u32, rank: u32, ranks: u32) {
        build(core, rank, ranks)
    }

    fn nrt_barrier(core: c_int, rank: u32, ranks: u32) {
        meet_on_host(core, rank, ranks, "nrt_barrier", |_| Ok(()))
    }

    fn nrt_all_gather(core: c_int, rank: u32, ranks: u32, size: u32, input: In<u8>, output: Out<u8>) {
        // SAFETY: the caller's input has that size. It may lie in the output, so it is copied.
        let input = unsafe { input.slice(size as usize) }?.to_vec();
        let output = if size == 0 { None } else { Some(output.checked()?) };
        let call = format!("nrt_all_gather of {size} bytes");
        let all = meet_on_host(core, rank, ranks, &call, |mut meeting| Ok(meeting.gather(&input)?))?;
        // SAFETY: the caller's output has that size for each rank.
        output.map_or(Ok(()), |output| unsafe { output.set_all(&all.concat()) })
    }
}
