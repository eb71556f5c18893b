//! Decodes one thread's ring into blocks of calls.

use super::communicators::Lists;
use super::context::Context;
use super::mapping::Mapping;
use super::numbering::Numbering;
use super::scheduler::task::outer_id;
use std::sync::Arc;
use std::sync::atomic::Ordering::*;
use tracecap_schemas::calls::{self, Block, Caller, Lone, Outcome, Shape};
use tracecap_wire::record::{
    self, ANY, Call, Communicator, Head, Lapse, NO_BYTES, NONE, Part, Ranks, Record, SELF_ROOT, SourceLine,
    World, trailing_text,
};
use tracecap_wire::{Action, Function};

/// A call's words up to its times.
const SHAPE_WORDS: usize = std::mem::offset_of!(Call, start) / 8;

pub struct Stream {
    pub mapping: Arc<Mapping>,
    pub tid: i32,
    /// Whether a call has finished since this was last cleared. A poll that finds nothing does not count.
    pub has_moved: bool,
    position: u64,
    head: u64,
    waited_ns: u64,
    block: Block,
    /// By those words, and the generation of the communicators that give their handles a meaning.
    shapes: Numbering<{ SHAPE_WORDS + 1 }>,
    part_numbers: Numbering<{ Part::WORDS }>,
    /// Records that wait for the call or definition that they belong to.
    parts: Vec<Part>,
    lists: Lists,
    numbers: Vec<u32>,
}

impl Stream {
    /// `contained` is its process, where that has thread ids of its own.
    pub fn new(contained: Option<i32>, mapping: Mapping) -> Self {
        Self {
            tid: match mapping.header().tid.load(Relaxed) as i32 {
                0 => 0,
                own => contained.map_or(own, |pid| outer_id(pid, own)),
            },
            has_moved: true,
            mapping: Arc::new(mapping),
            position: 0,
            head: 0,
            waited_ns: 0,
            block: Block::default(),
            shapes: Numbering::default(),
            part_numbers: Numbering::default(),
            parts: Vec::new(),
            lists: Lists::default(),
            numbers: Vec::new(),
        }
    }

    pub fn rows(&self) -> usize {
        self.block.rows()
    }

    /// How long its writer has waited for the agent since this was last asked.
    pub fn take_wait_ns(&mut self) -> i64 {
        let waited_ns = self.mapping.header().waited_ns.load(Relaxed);
        waited_ns.saturating_sub(std::mem::replace(&mut self.waited_ns, waited_ns)) as i64
    }

    /// Learns how far the thread has written. Each look costs that thread a cache miss.
    pub fn look(&mut self) {
        self.head = self.mapping.header().head.0.load(Acquire);
    }

    /// Decodes the records seen so far up to the first that ended after `limit`, and returns that one's time.
    pub fn drain(&mut self, limit: u64, context: &mut Context) -> Option<u64> {
        let ring = self.mapping.ring();
        // Only a job that scribbles over the ring gets here.
        if self.head.wrapping_sub(self.position) > ring.capacity() {
            return None;
        }
        let mut later = None;
        while self.position < self.head {
            ring.prefetch(self.position);
            let words = ring.read(self.position);
            let length = words.len() as u64;
            if let Err(time) = self.decode(words, limit, context) {
                later = Some(time);
                break;
            }
            ring.discard(self.position);
            self.position += length;
        }
        ring.header().tail.0.store(self.position, Release);
        later
    }

    /// Fails with the record's time where that is after `limit`.
    #[inline(always)]
    fn decode(&mut self, words: &[u64], limit: u64, context: &mut Context) -> Result<(), u64> {
        let in_time = |time| if time > limit { Err(time) } else { Ok(()) };
        match Head::of(words[0]).kind {
            Call::KIND => {
                if let Some(call) = Call::from_words(words) {
                    in_time(call.end)?;
                    self.add(&call, false, context);
                }
            }
            Part::KIND => self.parts.extend(Part::from_words(words)),
            Ranks::KIND => Ranks::from_words(words).into_iter().for_each(|ranks| self.lists.extend(ranks)),
            Communicator::KIND => {
                if let Some(new) = Communicator::from_words(words) {
                    in_time(new.time)?;
                    context.define_communicator(&new, std::mem::take(&mut self.lists));
                }
            }
            World::KIND => World::from_words(words)
                .iter()
                .for_each(|world| context.initialised(world, &trailing_text::<World>(words))),
            SourceLine::KIND => SourceLine::from_words(words)
                .iter()
                .for_each(|line| context.name_site(line, &trailing_text::<SourceLine>(words))),
            record::Transport::KIND => {
                if let Some(record) = record::Transport::from_words(words) {
                    in_time(record.end)?;
                    context.transport(record, &trailing_text::<record::Transport>(words));
                }
            }
            Lapse::KIND => {
                Lapse::from_words(words).into_iter().for_each(|lapse| context.lapse(self.tid, lapse))
            }
            _ => {}
        }
        Ok(())
    }

    #[inline(always)]
    fn add(&mut self, call: &Call, unfinished: bool, context: &mut Context) {
        let Some(function) = Function::from_id(call.function) else { return };
        let (flags, count) = (call.flags_and_count & !Call::COUNT, call.flags_and_count & Call::COUNT);
        let head = Head { kind: Call::KIND, words: unfinished.into() };
        let key =
            *Call { head, flags_and_count: flags, start: context.process.communicators.generation, ..*call }
                .words()
                .first_chunk()
                .expect("the times come last");
        let block = &mut self.block;
        let shape = self.shapes.number(key, || block.add_shape(shape(function, call, unfinished, context)));

        self.numbers.clear();
        let polls = flags & Call::EMPTY_POLLS != 0;
        // Any earlier parts are those of a call that was dropped.
        for part in &self.parts[self.parts.len().saturating_sub(if polls { 0 } else { count as usize })..] {
            let key = *part.words().first_chunk().expect("all its words");
            self.numbers.push(self.part_numbers.number(key, || block.add_part(portable_part(part))));
        }
        self.parts.clear();
        self.has_moved |= !polls;
        let (clock, count) = (&context.host.clock, if polls { count } else { self.numbers.len() as u32 });
        block.push(shape, clock.ns(call.start), clock.ns(call.end), count, &self.numbers);

        match function.action() {
            Action::Free if flags == 0 => context.process.communicators.free(call.comm, call.start),
            Action::Init if !unfinished => context.initialised_at(call.end),
            Action::Finalize if !unfinished => context.process.finalized = true,
            _ => {}
        }
    }

    /// Adds what an ended thread left in its header: folded polls, and the call that it never returned from.
    pub fn add_leftovers(&mut self, end: u64, context: &mut Context) {
        let mapping = self.mapping.clone();
        let mut position = 0;
        for fold in mapping.header().polls.iter().filter_map(|slot| slot.get()) {
            let start = fold.start.max(position);
            position = start + fold.end.saturating_sub(fold.start);
            self.add(&Call { start, end: position, ..fold }, false, context);
        }
        if let Some((call, parts)) = self.in_flight(context) {
            let call = Call { end: end.max(call.start), flags_and_count: parts.len() as u32, ..call };
            self.parts = parts;
            self.add(&call, true, context);
        }
    }

    /// The call that the thread is in, with what it waits for. None where earlier calls are still to be read.
    fn in_flight(&self, context: &Context) -> Option<(Call, Vec<Part>)> {
        let header = self.mapping.header();
        let call = header.in_flight.0.get()?;
        let (function, awaited) =
            (Function::from_id(call.function)?, header.awaited.each_ref().map(|word| word.load(Relaxed)));
        let blank = Part { source: NONE, tag: NONE, bytes: NO_BYTES, ..Part::default() };
        let parts = match function.action() {
            Action::Complete(_) if !function.polls() => {
                let requests = awaited.get(..header.awaited_count.load(Relaxed) as usize).unwrap_or_default();
                requests.iter().map(|&request| Part { request, ..blank }).collect()
            }
            Action::SendRecv => {
                vec![Part { source: (awaited[0] >> 32) as i32, tag: awaited[0] as i32, ..blank }]
            }
            _ => Vec::new(),
        };
        // A thread that dies between writing a call and clearing its slot has not made it twice.
        let is_written = context.host.clock.ns(call.start) < self.block.end_ns();
        let is_steady =
            header.in_flight.0.get() == Some(call) && header.head.0.load(Acquire) == self.position;
        (is_steady && !is_written).then_some((call, parts))
    }

    /// The row that the call in flight would get, if the host were killed now.
    pub fn unfinished(&self, context: &mut Context) -> Option<Lone> {
        let (call, parts) = self.in_flight(context)?;
        Some(Lone {
            caller: Caller {
                rank: context.process.row.rank,
                process: context.process.row.process,
                tid: self.tid,
            },
            shape: shape(Function::from_id(call.function)?, &call, true, context),
            start_ns: context.host.clock.ns(call.start),
            parts: parts.iter().map(portable_part).collect(),
        })
    }

    pub fn take_block(&mut self, process: i64, rank: Option<i32>) -> Option<Block> {
        (self.block.rows() > 0).then(|| {
            self.shapes.clear();
            self.part_numbers.clear();
            self.block.take(process, rank, self.tid)
        })
    }
}

fn present(value: i32) -> Option<i32> {
    (value != NONE).then_some(value)
}

fn size(bytes: u64) -> Option<i64> {
    (bytes != NO_BYTES).then_some(bytes as i64)
}

fn handle(handle: u64) -> Option<i64> {
    (handle != 0).then_some(handle as i64)
}

#[cold]
fn shape(function: Function, call: &Call, unfinished: bool, context: &mut Context) -> Shape {
    let communicators = &context.process.communicators;
    Shape {
        function: context.host.function_names[&function].clone(),
        outcome: match call.flags_and_count {
            _ if unfinished => Outcome::Unfinished,
            flags if flags & Call::EMPTY_POLLS != 0 => Outcome::Empty,
            flags if flags & Call::FAILED != 0 => Outcome::Failed,
            _ => Outcome::Done,
        },
        peer: match call.peer {
            ANY => Some(calls::ANY),
            SELF_ROOT => context.process.row.rank,
            peer => communicators.world_rank(call.comm, peer),
        },
        tag: present(call.tag),
        bytes: size(call.bytes),
        communicator: communicators.id(call.comm),
        request: handle(call.request),
        site: context.call_site(call.site),
    }
}

fn portable_part(part: &record::Part) -> calls::Part {
    let (request, cancelled) = (handle(part.request), part.cancelled != 0);
    calls::Part {
        request,
        source: present(part.source),
        tag: present(part.tag),
        bytes: size(part.bytes),
        cancelled,
    }
}
