//! Which requests a call acted on, and what their statuses say.

use super::abi::{Abi, STATUS_WORDS};
use super::arguments::int_at;
use crate::arch::Frame;
use crate::writer::Writer;
use std::sync::atomic::Ordering::Relaxed;
use tracecap_wire::record::{ANY, Call, NO_BYTES, NONE, Part};
use tracecap_wire::ring::Header;
use tracecap_wire::{Action, Completes, Function};

/// Buffers that grow to the largest array of requests that the program passes.
#[derive(Default)]
pub struct Requests {
    /// The call nulls the handles, so they are copied first.
    handles: Vec<u64>,
    /// Stands in for `MPI_STATUS_IGNORE`, since only a status says whom a wildcard matched.
    own_statuses: Vec<[u64; STATUS_WORDS]>,
}

impl Requests {
    /// Copies the handles, and returns the statuses that the real function is to fill.
    #[inline(always)]
    pub fn prepare<const ID: u16>(&mut self, abi: &Abi, frame: Frame) -> Option<usize> {
        let count = argument!(frame, "n").map_or(1, |n| (n as i32).max(0) as usize);
        if let Some(array) = argument!(frame, "requests") {
            self.handles.clear();
            if array != 0 {
                // SAFETY: the program passed that many requests.
                self.handles.extend((0..count).map(|index| unsafe { abi.handle_at(array, index) }));
            }
        }
        let wanted = match const { Function(ID).action() } {
            Action::Collective(..) | Action::Unmatched => return None,
            Action::Complete(Completes::Any) => 1,
            _ => count.max(1),
        };
        let statuses = argument!(frame, "status")?;
        if statuses != abi.status_ignore {
            return Some(statuses);
        }
        if self.own_statuses.len() < wanted {
            self.own_statuses.resize(wanted, [0; STATUS_WORDS]);
        }
        Some(self.own_statuses.as_mut_ptr() as usize)
    }

    /// Shows what a blocking call waits for, in case it never returns.
    #[inline(always)]
    pub fn publish<const ID: u16>(&self, abi: &Abi, frame: Frame, header: &Header) {
        match const { Function(ID).action() } {
            Action::Complete(_) if const { !Function(ID).polls() } => {
                header.awaited_count.store(self.handles.len() as u64, Relaxed);
                header
                    .awaited
                    .iter()
                    .zip(&self.handles)
                    .for_each(|(slot, &handle)| slot.store(handle, Relaxed));
            }
            Action::SendRecv => {
                let Part { source, tag, .. } = receiving_half::<ID>(abi, frame);
                header.awaited[0].store(u64::from(source as u32) << 32 | u64::from(tag as u32), Relaxed);
            }
            _ => {}
        }
    }

    /// Adds the outcome of a call that succeeded.
    #[inline(always)]
    pub fn describe<const ID: u16>(
        &self,
        abi: &Abi,
        frame: Frame,
        statuses: Option<usize>,
        writer: &mut Writer,
        call: &mut Call,
    ) {
        let status = |index| {
            // SAFETY: the call succeeded, so it has filled in one status, or one for each request that it lists.
            statuses.filter(|&at| at != 0).map_or(NO_STATUS, |at| unsafe { abi.status_at(at, index) })
        };
        // SAFETY: likewise its counts and indices.
        let int = |array: Option<usize>, index| array.map_or(-1, |array| unsafe { int_at(array, index) });
        match const { Function(ID).action() } {
            Action::Recv | Action::Probe | Action::MatchedProbe if statuses.is_some() => {
                let Part { source, tag, bytes, .. } = status(0);
                (call.peer, call.tag, call.bytes) = (source, tag, bytes);
            }
            Action::SendRecv => {
                add(
                    writer,
                    call,
                    if statuses.is_some() { status(0) } else { receiving_half::<ID>(abi, frame) },
                );
            }
            Action::Complete(Completes::Any) => {
                self.add_request(abi, writer, call, int(argument!(frame, "indices"), 0) as usize, status(0));
            }
            Action::Complete(Completes::Some) => {
                for done in 0..int(argument!(frame, "outcount").or(argument!(frame, "polled_outcount")), 0)
                    .max(0) as usize
                {
                    self.add_request(
                        abi,
                        writer,
                        call,
                        int(argument!(frame, "indices"), done) as usize,
                        status(done),
                    );
                }
            }
            action if argument!(frame, "requests").is_some() => {
                for index in 0..self.handles.len() {
                    self.add_request(abi, writer, call, index, status(index));
                }
                if action == Action::MatchedRecv && statuses.is_some() {
                    call.bytes = status(0).bytes;
                }
            }
            _ => {}
        }
    }

    /// Adds the requests that a failed call has ended all the same.
    #[cold]
    pub fn describe_failure(&self, abi: &Abi, array: usize, writer: &mut Writer, call: &mut Call) {
        for index in 0..self.handles.len() {
            // SAFETY: `prepare` read as many handles from this array.
            if unsafe { abi.handle_at(array, index) } == abi.request_null {
                self.add_request(abi, writer, call, index, NO_STATUS);
            }
        }
    }

    #[inline(always)]
    fn add_request(&self, abi: &Abi, writer: &mut Writer, call: &mut Call, index: usize, status: Part) {
        if let Some(&request) = self.handles.get(index).filter(|&&request| request != abi.request_null) {
            add(writer, call, Part { request, ..status });
        }
    }
}

#[inline(always)]
fn receiving_half<const ID: u16>(abi: &Abi, frame: Frame) -> Part {
    let asked = |word: Option<usize>| word.unwrap_or_default() as i32;
    let (source, tag) = (asked(argument!(frame, "source")), asked(argument!(frame, "source_tag")));
    Part { source: abi.rank(source), tag: tag.max(ANY), ..NO_STATUS }
}

const NO_STATUS: Part = Part {
    head: tracecap_wire::record::Head { kind: 0, words: 0 },
    cancelled: 0,
    source: NONE,
    tag: NONE,
    unused: 0,
    request: 0,
    bytes: NO_BYTES,
};

#[inline(always)]
fn add(writer: &mut Writer, call: &mut Call, part: Part) {
    call.flags_and_count += u32::from(writer.push(&part));
}
