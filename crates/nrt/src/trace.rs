//! The system trace. Its one type of event is the time that the profiler predicts for an execution.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ffi::{CStr, CString, c_char};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use serde_json::json;

use crate::boundary::{In, Out};
use crate::runtime::{Handle, Table, runtime};
use crate::status::{Failure, Outcome, Status, ensure};

const EXECUTION: &CStr = c"nc_exec_running";

#[derive(Clone)]
struct Config {
    /// The most events that a core keeps. Beyond that, its oldest are lost.
    capacity: usize,
    disabled_cores: BTreeSet<u32>,
    records_executions: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self { capacity: 1_000_000, disabled_cores: BTreeSet::new(), records_executions: true }
    }
}

#[derive(Clone, Copy, Default)]
struct FetchOptions {
    most: Option<usize>,
    core: Option<u64>,
}

/// These can be made before `nrt_init`, so they are no part of the runtime.
static CONFIGS: Mutex<Table<Config>> = Mutex::new(Table::new());
static FETCH_OPTIONS: Mutex<Table<FetchOptions>> = Mutex::new(Table::new());

fn with<T, R>(table: &Mutex<Table<T>>, body: impl FnOnce(&mut Table<T>) -> Outcome<R>) -> Outcome<R> {
    body(&mut table.lock().unwrap_or_else(PoisonError::into_inner))
}

fn allocate<T: Default>(table: &Mutex<Table<T>>, handle: Out<Handle>) -> Outcome {
    let handle = handle.checked()?;
    with(table, |table| handle.set(table.add(T::default())))
}

fn free<T>(table: &Mutex<Table<T>>, handle: Handle) -> Outcome {
    if handle == Handle::NULL { Ok(()) } else { with(table, |table| table.remove(handle).map(drop)) }
}

fn change<T>(table: &Mutex<Table<T>>, handle: Handle, change: impl FnOnce(&mut T)) -> Outcome {
    with(table, |table| table.get(handle).map(change))
}

fn or_default<T: Clone + Default>(table: &Mutex<Table<T>>, handle: Handle) -> Outcome<T> {
    if handle == Handle::NULL { Ok(T::default()) } else { with(table, |table| table.get(handle).cloned()) }
}

struct Event {
    phase: &'static str,
    /// The same for the start and the stop of one execution.
    id: u64,
    /// Since 1970. A core's clock advances by the predicted times, and starts each execution no earlier than the host.
    nanoseconds: u64,
}

#[derive(Default)]
struct Timeline {
    events: VecDeque<Event>,
    clock: u64,
}

/// What is recorded between `nrt_sys_trace_start` and `nrt_sys_trace_stop`.
pub struct Trace {
    config: Config,
    /// The starts that have had no stop. Each rank's thread may start and stop the one trace.
    starts: usize,
    executions: u64,
    cores: BTreeMap<u32, Timeline>,
}

impl Trace {
    pub fn covers(&self, core: u32) -> bool {
        self.config.records_executions && !self.config.disabled_cores.contains(&core)
    }

    pub fn record(&mut self, core: u32, predicted_ns: u64) {
        let Timeline { events, clock } = self.cores.entry(core).or_default();
        let start = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |now| now.as_nanos() as u64).max(*clock);
        (*clock, self.executions) = (start + predicted_ns, self.executions + 1);
        for (phase, nanoseconds) in [("start", start), ("stop", *clock)] {
            events.push_back(Event { phase, id: self.executions, nanoseconds });
        }
        events.drain(..events.len().saturating_sub(self.config.capacity));
    }

    fn take(&mut self, options: FetchOptions) -> Vec<(u32, Event)> {
        let wanted = self.cores.iter_mut().filter(|&(&core, _)| options.core.is_none_or(|it| it == u64::from(core)));
        let taken = wanted.flat_map(|(&core, Timeline { events, .. })| {
            events.drain(..options.most.unwrap_or(usize::MAX).min(events.len())).map(move |event| (core, event))
        });
        taken.collect()
    }
}

fn to_json(events: Vec<(u32, Event)>) -> String {
    let events = events.into_iter().map(|(core, Event { phase, id, nanoseconds })| {
        json!({
            "event_type": EXECUTION.to_string_lossy(),
            "phase": phase,
            "tracking_id": id,
            "nc_idx": core,
            "timestamp_ns": nanoseconds,
            "data": { "nc_timestamp_ns": nanoseconds },
        })
    });
    json!({ "events": Vec::from_iter(events) }).to_string()
}

/// Gives the caller a list of event types that `free` can release, as the API promises.
fn list_types(has_executions: bool, list: Out<*mut *mut c_char>, count: Out<usize>) -> Outcome {
    let (list, count) = (list.checked()?, count.checked()?);
    // SAFETY: any size may be asked for.
    let names = unsafe { libc::calloc(1, size_of::<*mut c_char>()) }.cast::<*mut c_char>();
    ensure!(!names.is_null(), FAIL_HOST_MEM_ALLOC, "there is no memory for the list");
    if has_executions {
        // SAFETY: the list has room for one name, and that is a C string.
        unsafe { names.write(libc::strdup(EXECUTION.as_ptr())) };
    }
    list.set(names).and(count.set(has_executions.into()))
}

exports! { "NRT_2.0.0":
    fn nrt_sys_trace_config_allocate(config: Out<Handle>) {
        allocate(&CONFIGS, config)
    }

    fn nrt_sys_trace_config_free(config: Handle) -> () {
        free(&CONFIGS, config)
    }

    fn nrt_sys_trace_config_set_defaults(config: Handle) -> () {
        change(&CONFIGS, config, |config| *config = Config::default())
    }

    fn nrt_sys_trace_config_set_max_events_per_nc(config: Handle, capacity: usize) -> () {
        change(&CONFIGS, config, |config| config.capacity = capacity)
    }

    fn nrt_sys_trace_config_set_capture_enabled_for_nc(config: Handle, core: u32, enabled: bool) -> () {
        change(&CONFIGS, config, |Config { disabled_cores, .. }| {
            _ = if enabled { disabled_cores.remove(&core) } else { disabled_cores.insert(core) };
        })
    }

    fn nrt_sys_trace_config_set_capture_enabled_for_event_type(config: Handle, name: In<c_char>, enabled: bool) {
        // SAFETY: the caller gives a C string.
        let name = unsafe { name.text() }?;
        let is_known = name.as_bytes() == EXECUTION.to_bytes();
        ensure!(is_known || !enabled, FAILURE, "Hadal does not model events of the type `{name}`");
        change(&CONFIGS, config, |config| config.records_executions = if is_known { enabled } else { config.records_executions })
    }

    fn nrt_sys_trace_get_event_types(list: Out<*mut *mut c_char>, count: Out<usize>) {
        list_types(true, list, count)
    }

    fn nrt_sys_trace_config_get_enabled_event_types(config: Handle, list: Out<*mut *mut c_char>, count: Out<usize>) {
        list_types(or_default(&CONFIGS, config)?.records_executions, list, count)
    }

    fn nrt_sys_trace_free_event_types(list: *mut *mut c_char, count: usize) -> () {
        if !list.is_null() {
            // SAFETY: the caller gives back a list from `list_types`, with its count.
            unsafe {
                (0..count).for_each(|index| libc::free(list.add(index).read().cast()));
                libc::free(list.cast());
            }
        }
        Ok(())
    }

    fn nrt_sys_trace_start(config: Handle) {
        let config = or_default(&CONFIGS, config)?;
        runtime(|runtime| {
            runtime.trace.get_or_insert(Trace { config, starts: 0, executions: 0, cores: BTreeMap::new() }).starts += 1;
            Ok(())
        })
    }

    fn nrt_sys_trace_stop() {
        runtime(|runtime| {
            runtime.trace.iter_mut().for_each(|trace| trace.starts -= 1);
            runtime.trace.take_if(|trace| trace.starts == 0);
            Ok(())
        })
    }

    fn nrt_sys_trace_fetch_options_allocate(options: Out<Handle>) {
        allocate(&FETCH_OPTIONS, options)
    }

    fn nrt_sys_trace_fetch_options_free(options: Handle) -> () {
        free(&FETCH_OPTIONS, options)
    }

    fn nrt_sys_trace_fetch_options_set_defaults(options: Handle) -> () {
        change(&FETCH_OPTIONS, options, |options| *options = FetchOptions::default())
    }

    fn nrt_sys_trace_fetch_options_set_max_events_per_nc(options: Handle, most: usize) -> () {
        change(&FETCH_OPTIONS, options, |options| options.most = Some(most))
    }

    fn nrt_sys_trace_fetch_options_set_nc_idx(options: Handle, core: u64) -> () {
        change(&FETCH_OPTIONS, options, |options| options.core = Some(core))
    }

    fn nrt_sys_trace_fetch_events(buffer: Out<*mut c_char>, size: Out<usize>, options: Handle) {
        let (buffer, size, options) = (buffer.checked()?, size.checked()?, or_default(&FETCH_OPTIONS, options)?);
        let events = runtime(|runtime| Ok(runtime.trace.as_mut().map(|trace| trace.take(options))))?;
        let text = to_json(events.ok_or_else(|| Failure::new(Status::INVALID, "no trace has been started"))?);
        size.set(text.len())?;
        buffer.set(CString::new(text).unwrap_or_default().into_raw())
    }

    fn nrt_sys_trace_buffer_free(buffer: *mut c_char) -> () {
        if !buffer.is_null() {
            // SAFETY: the caller gives back the text of `nrt_sys_trace_fetch_events`.
            drop(unsafe { CString::from_raw(buffer) });
        }
        Ok(())
    }
}
